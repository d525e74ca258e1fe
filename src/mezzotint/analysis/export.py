"""Writing a device's hardware sources, with a runtime and a network for its board."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mezzotint.analysis.zynq.board_folder import DESIGN_FILE, board_files, write_files
from mezzotint.analysis.zynq.seeded import seeded_weights
from mezzotint.backends.zynq.backend import ZynqBackend
from mezzotint.backends.zynq.stream.design import BITSTREAM
from mezzotint.backends.zynq.stream.sources import VERILOG_FILE
from mezzotint.backends.zynq.stream.synthesis import synthesise
from mezzotint.blocks.dtypes import F16
from mezzotint.blocks.processor import choose_processor
from mezzotint.devices.registry import Device, find_device
from mezzotint.errors import MezzotintError
from mezzotint.pipeline.architecture import read_architecture
from mezzotint.pipeline.opened import open_checked
from mezzotint.pipeline.published import PUBLISHED
from mezzotint.pipeline.settings import default_settings, resolve_settings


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
    found, processor = find_device(device, overrides), choose_processor()
    backend = found.backend(processor)
    if not isinstance(backend, ZynqBackend):
        raise MezzotintError(f"{found.name} has no sources to export. Choose a Zynq device.")
    _check_folder(Path(folder))

    opened = None if model in PUBLISHED else open_checked(model, None)
    configs = opened.files.configs if opened else PUBLISHED[str(model)].configs
    name = opened.files.name if opened else f"{model} with seeded weights"
    architecture = read_architecture(configs)
    asked = default_settings() | {"width": width, "height": height, "steps": 1}
    settings = resolve_settings(architecture, **asked | {"sampling_method": "ddim"})
    graph = architecture.unet_graph(settings.height, settings.width, pieces=1)
    # A model that is too large is refused here, before any weight is read.
    backend.lower(graph, dict.fromkeys(graph.parameters, F16))
    if architecture.text:
        raise MezzotintError(
            f"{name} takes a prompt, and a board's sampler has no text encoder and no VAE. "
            "Export a DDPM or a ConvNext model."
        )

    if opened:
        engine = processor.start()
        weights = opened.weights.load(engine, list(graph.parameters))
    else:
        weights = seeded_weights(graph)
    files = board_files(backend, graph, weights, model=name, scheduler=configs["scheduler"])
    needs = backend.engine.resources().items()
    resources = {bitstream: need.describe(backend.platform.part) for bitstream, need in needs}
    if synthesis and VERILOG_FILE in files:
        counted = synthesise(files[VERILOG_FILE].decode(), BITSTREAM)
        resources[BITSTREAM] = counted.describe(backend.platform.part)
        if counted.resources.share(backend.platform.part) > 1:
            raise MezzotintError(
                f"The design does not fit: it needs {resources[BITSTREAM]}. "
                "Halve the lanes, or choose a larger part."
            )
    write_files(Path(folder), files)
    return Exported(name, sum(map(len, files.values())), resources)


def _check_folder(folder: Path) -> None:
    try:
        names = {path.name for path in folder.iterdir()}
    except FileNotFoundError:
        return
    except OSError as error:
        raise MezzotintError(f"Cannot use {folder}: {error.strerror}. Name a folder.") from error
    if names and DESIGN_FILE not in names:
        raise MezzotintError(
            f"{folder} holds other files, which an export could overwrite. Name a new folder."
        )
