"""Devices by name."""

from collections.abc import Callable
from dataclasses import dataclass

from mezzotint.backends.cpu.backend import CpuBackend
from mezzotint.backends.program import Backend
from mezzotint.backends.reference.backend import ReferenceBackend
from mezzotint.blocks.processor import Processor
from mezzotint.errors import MezzotintError


@dataclass(frozen=True)
class Device:
    """Where a model runs."""

    name: str
    summary: str
    backend: Callable[[Processor], Backend]


DEVICES = {
    device.name: device
    for device in (
        Device("cpu", "This machine's processor, with vector kernels and threads", CpuBackend),
        Device("reference", "Plain NumPy: slow, for checking", lambda _: ReferenceBackend()),
    )
}


def find_device(name: str) -> Device:
    """The device of this name."""
    if name not in DEVICES:
        raise MezzotintError(f"There is no device {name!r}. Choose from {', '.join(DEVICES)}.")
    return DEVICES[name]
