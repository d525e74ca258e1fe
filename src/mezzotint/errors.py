"""The exceptions that mezzotint raises on purpose."""


class MezzotintError(Exception):
    """A problem that the user can remedy. The message names the cause and the remedy."""


class Cancelled(MezzotintError):
    """A step callback asked for the job to stop."""


def missing_extra(need: str, extra: str) -> MezzotintError:
    """The error for an optional package that is not installed."""
    return MezzotintError(f'{need}. Run: pip install "mezzotint[{extra}]"')
