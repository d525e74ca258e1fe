"""From a device's name or file to its design and its backend."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from mezzotint.backends.program import Backend
from mezzotint.blocks.processor import Processor
from mezzotint.devices.files import read_device
from mezzotint.devices.keys import build_design, design_keys, flatten
from mezzotint.errors import MezzotintError

# Each is a package of `backends`, whose module `backend` has a frozen dataclass `Design` and a
# function `make_backend(design, processor)`. It is imported only when a device of its kind is used.
KINDS = ("cpu", "reference", "host", "imax", "zynq", "zynq.stream")


@dataclass(frozen=True)
class Device:
    """A checked design, from which values, cost and sources all derive."""

    name: str
    kind: str
    design: Any
    make_backend: Callable[[Any, Processor], Backend]

    def backend(self, processor: Processor) -> Backend:
        """The backend, which computes its values on this processor."""
        return self.make_backend(self.design, processor)


def find_device(
    device: str | os.PathLike[str] | Device, overrides: Mapping[str, Any] | None = None
) -> Device:
    """A preset, a TOML file or a Device, with some keys overridden."""
    if isinstance(device, Device):
        if not overrides:
            return device
        changed = design_keys(device.design) | flatten(overrides)
        return replace(device, design=build_design(type(device.design), changed, device.name))
    keys, name = read_device(device), Path(device).name
    keys.pop("summary", None)
    if (kind := keys.pop("kind", None)) not in KINDS:
        raise MezzotintError(
            f'The device {name} needs extends = "PRESET", or a kind of {", ".join(KINDS)}.'
        )
    module = import_module(f"mezzotint.backends.{kind}.backend")
    design = build_design(module.Design, keys | flatten(overrides or {}), name)
    return Device(name, kind, design, module.make_backend)
