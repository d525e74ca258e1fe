"""The folder that runs on a board: sources, the runtime, and a network with golden vectors."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mezzotint import sampling
from mezzotint.analysis.zynq.seeded import seeded_inputs
from mezzotint.backends.program import Array, Program
from mezzotint.backends.zynq import board
from mezzotint.backends.zynq.backend import ZynqBackend
from mezzotint.backends.zynq.network_files import network_files
from mezzotint.backends.zynq.rendering import render
from mezzotint.blocks.dtypes import Encoded
from mezzotint.devices.keys import design_keys
from mezzotint.errors import MezzotintError
from mezzotint.formats.atomic import atomic_write
from mezzotint.graph.graph import Graph

DESIGN_FILE, DESIGN_VERSION = "design.json", 1
_TEMPLATES = Path(__file__).with_name("templates")


def board_files(
    backend: ZynqBackend, graph: Graph, weights: Mapping[str, Encoded], **about: Any
) -> dict[str, bytes]:
    """Each file by its path. `about` goes into plan.json: the "model" and its "scheduler"."""
    plan = backend.lower(graph, {name: weight.dtype for name, weight in weights.items()})
    design = {"version": DESIGN_VERSION, "design": design_keys(backend.platform)}
    part, resources = backend.platform.part, backend.engine.resources()
    texts = {DESIGN_FILE: json.dumps(design, indent=1) + "\n", **backend.engine.sources()}
    texts["README.md"] = render(_TEMPLATES / "README.md.j2", part=part, resources=resources)
    for command in ("sample", "selftest"):
        texts[f"{command}.py"] = render(_TEMPLATES / "command.py.j2", command=command)
    files = {path: text.encode() for path, text in texts.items()}

    for package, folder in ((board, "runtime"), (sampling, "runtime/sampling")):
        for source in sorted(Path(str(package.__file__)).parent.iterdir()):
            if source.suffix in (".py", ".c", ".cpp", ".h"):
                files[f"{folder}/{source.name}"] = source.read_bytes()

    inputs = seeded_inputs(graph)
    golden = inputs | {"output": Program(backend, plan, weights).run(inputs)}
    network = network_files(backend, plan, weights, **about)
    network |= {f"golden_{name}.npy": _npy(values) for name, values in golden.items()}
    return files | {f"network/{name}": data for name, data in network.items()}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write each file atomically."""
    for name, data in files.items():
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MezzotintError(
                f"Cannot make {(folder / name).parent}: {error.strerror}. Choose another folder."
            ) from error
        with atomic_write(folder / name) as temporary:
            temporary.write_bytes(data)
            if data.startswith(b"#!"):
                mode = temporary.stat().st_mode
                temporary.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it


def _npy(values: Array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, np.ascontiguousarray(values))
    return stream.getvalue()
