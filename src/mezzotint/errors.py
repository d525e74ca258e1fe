"""The exceptions that mezzotint raises on purpose."""


class MezzotintError(Exception):
    """A problem that the user can remedy. The message names the cause and the remedy."""


class Cancelled(MezzotintError):
    """A step callback asked for the job to stop."""
