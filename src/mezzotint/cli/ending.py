"""How both programs show their notes, and how they end."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mezzotint.errors import MezzotintError


@contextmanager
def as_a_program() -> Iterator[None]:
    """Print notes while the block runs. A user's mistake exits with 2, and Ctrl-C with 130."""
    notes, log = logging.StreamHandler(), logging.getLogger("mezzotint")
    notes.setFormatter(logging.Formatter("note: %(message)s"))
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    # Ending by an exception lets a half-written file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except MezzotintError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: Out of memory. Close other programs, or ask for less.", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(notes)
