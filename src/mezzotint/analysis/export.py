"""Writing a device's hardware sources, with a runtime and a network for its board."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mezzotint.analysis.zynq.board_folder import board_files
from mezzotint.analysis.zynq.destination import check_folder, write_files
from mezzotint.analysis.zynq.networks import open_network
from mezzotint.backends.zynq.backend import ZynqBackend
from mezzotint.backends.zynq.stream.design import BITSTREAM
from mezzotint.backends.zynq.stream.sources import VERILOG_FILE
from mezzotint.backends.zynq.stream.synthesis import synthesise
from mezzotint.blocks.processor import choose_processor
from mezzotint.devices.registry import Device, find_device
from mezzotint.errors import MezzotintError

_log = logging.getLogger("mezzotint")


@dataclass(frozen=True)
class Exported:
    """What `export` wrote."""

    model: str
    size_bytes: int
    resources: dict[str, str]  # for each bitstream, its needs in words


def export(
    device: str | os.PathLike[str] | Device,
    folder: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] = "convnext-unet",
    overrides: Mapping[str, Any] | None = None,
    width: int | None = None,
    height: int | None = None,
    synthesis: bool = True,
) -> Exported:
    """Write a folder that builds a Zynq design and runs a model on it.

    An architecture's name, such as the default, gets seeded weights. The folder must be new, empty
    or an earlier export. With `synthesis`, Yosys counts the resources of a design in Verilog.
    """
    found = find_device(device, overrides)
    backend = found.backend(choose_processor())
    if not isinstance(backend, ZynqBackend):
        raise MezzotintError(f"{found.name} has no sources to export. Choose a Zynq device.")
    sources, needs = backend.engine.sources(), backend.engine.resources()
    check_folder(Path(folder), sources, needs)
    network = open_network(backend, model, width, height)
    files = board_files(backend, network)

    part = backend.platform.part
    resources = {bitstream: need.describe(part) for bitstream, need in needs.items()}
    if synthesis and VERILOG_FILE in sources:
        _log.info("Yosys is counting the resources, which takes minutes. --no-synthesis skips it.")
        counted = synthesise(sources[VERILOG_FILE], BITSTREAM)
        resources[BITSTREAM] = counted.describe(part)
        if counted.resources.share(part) > 1:
            raise MezzotintError(
                f"The design does not fit: it needs {resources[BITSTREAM]}. "
                "Halve the lanes, or choose a larger part."
            )
    write_files(Path(folder), files)
    return Exported(network.name, sum(map(len, files.values())), resources)
