"""Loading a bitstream, and waiting for its core."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import BoardError

CORE = "core_0"  # the accelerator's name in the block design


def load_overlay(pynq: Any, folder: Path, name: str) -> Any:
    """Program the fabric with NAME.bit, and return the MMIO of its core's registers."""
    try:
        core = pynq.Overlay(str(folder / f"{name}.bit")).ip_dict[CORE]
        return pynq.MMIO(core["phys_addr"], core["addr_range"])
    except (OSError, RuntimeError, LookupError, ValueError) as error:
        raise BoardError(
            f"Cannot load {name}.bit with {name}.hwh: {error}. "
            f"Make both with build.sh, put them in {folder}, and run as root."
        ) from error


def wait_until(done: Callable[[], object], timeout_seconds: float, layer: str) -> None:
    """Poll the core."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        # The clock is read first, so a process that was paused still gets one more look.
        late = time.monotonic() > deadline
        if done():
            return
        if late:
            raise BoardError(
                f"At {layer}, the fabric did not finish within {timeout_seconds:.3g} s. "
                "Build the bitstream from this folder, check its timing report, and restart."
            )
