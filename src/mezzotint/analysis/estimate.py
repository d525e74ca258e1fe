"""A job's time and energy on a modelled device, with no weights and no picture."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

from mezzotint.backends.modelled import ModelledBackend
from mezzotint.blocks.dtypes import F32, DType
from mezzotint.blocks.processor import choose_processor
from mezzotint.devices.registry import Device, find_device
from mezzotint.errors import MezzotintError
from mezzotint.graph.graph import Graph
from mezzotint.pipeline.architecture import Architecture, read_architecture
from mezzotint.pipeline.job import plan_job
from mezzotint.pipeline.opened import open_checked, recipe_for
from mezzotint.pipeline.prompts import blank_prompt
from mezzotint.pipeline.published import PUBLISHED
from mezzotint.pipeline.report import Report, modelled_report
from mezzotint.pipeline.settings import default_settings, resolve_settings
from mezzotint.plan.plan import Plan
from mezzotint.weights.recipes import Recipe


@dataclass(frozen=True)
class _Shapes:
    """All that a cost needs of a model."""

    name: str
    architecture: Architecture
    recipe: str
    types: Mapping[str, DType]
    defaults: dict[str, Any] = field(default_factory=dict)
    last_graphs: dict[str, Graph] = field(default_factory=dict)  # by stage

    def familiar(self, graph: Graph) -> Graph:
        """The stage's last graph if this one repeats it, so that a backend's caches know it."""
        last = self.last_graphs.get(graph.stage, graph)
        same = [x.shape for x in last.inputs.values()] == [x.shape for x in graph.inputs.values()]
        self.last_graphs[graph.stage] = found = last if same else graph
        return found


def estimate(
    model: str | os.PathLike[str],
    device: str | os.PathLike[str] | Device,
    *,
    dtype: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    width: int | None = None,
    height: int | None = None,
    steps: int | None = None,
    cfg_scale: float | None = None,
    batch_count: int | None = None,
) -> Report:
    """The report that `generate` would give on this device, for prompts of up to 75 tokens.

    `model` may also name an architecture, such as "sd-turbo", whose weights are then f16.
    """
    found = find_device(device, overrides)
    backend = found.backend(choose_processor(1))
    if not isinstance(backend, ModelledBackend):
        raise MezzotintError(
            f"The device {found.name} is measured, not modelled. "
            "Use `generate --report`, or choose a modelled device from `mezzotint devices`."
        )
    shapes = _read_shapes(model, dtype, backend)
    asked = {
        "width": width,
        "height": height,
        "steps": steps,
        "cfg_scale": cfg_scale,
        "batch_count": batch_count,
    }
    given = {key: value for key, value in asked.items() if value is not None}
    settings = resolve_settings(shapes.architecture, **default_settings() | shapes.defaults | given)

    def lower(graph: Graph) -> Plan:
        return backend.lower(shapes.familiar(graph), shapes.types)

    job = plan_job(shapes.architecture, settings, blank_prompt, lower)
    plain = Report(shapes.name, found.name, shapes.recipe, asdict(settings), {}, 0.0, ())
    return modelled_report(plain, found.design, backend, job.runs())


def _read_shapes(
    model: str | os.PathLike[str], dtype: str | None, backend: ModelledBackend
) -> _Shapes:
    if not isinstance(model, str) or model not in PUBLISHED:
        opened = open_checked(model, recipe_for(dtype, backend))
        return _Shapes(opened.files.name, opened.architecture, opened.recipe, opened.weights.types)
    recipe = recipe_for(dtype or "f16", backend)
    assert recipe
    return _published_shapes(model, recipe)


@lru_cache(maxsize=8)
def _published_shapes(model: str, recipe: Recipe) -> _Shapes:
    published = PUBLISHED[model]
    architecture = read_architecture(published.configs)
    types = {
        p.name: F32 if len(p.shape) == 1 else recipe.choose(p.name, p.shape)
        for p in architecture.parameters()
    }
    defaults = {"steps": published.steps, "cfg_scale": published.cfg_scale}
    return _Shapes(model, architecture, recipe.name, types, defaults)
