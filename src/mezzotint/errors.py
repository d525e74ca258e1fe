"""The one exception that mezzotint raises on purpose."""


class MezzotintError(Exception):
    """A problem that the user can remedy. The message names the cause and the remedy."""
