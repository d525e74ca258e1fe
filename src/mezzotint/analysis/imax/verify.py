"""Holding each kernel's fast path and closed-form cost to the cycle simulator."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mezzotint.backends.imax.backend import ImaxBackend
from mezzotint.backends.imax.binding import Trial
from mezzotint.backends.imax.runtime import Simulator
from mezzotint.backends.modelled import Check
from mezzotint.backends.program import Array, Binder, Call, Program
from mezzotint.blocks.dtypes import F32, WEIGHT_TYPES, Encoded
from mezzotint.blocks.processor import choose_processor
from mezzotint.blocks.recode import recode
from mezzotint.devices.registry import Device
from mezzotint.errors import MezzotintError
from mezzotint.graph.builder import Builder
from mezzotint.graph.graph import Graph
from mezzotint.pipeline.model import load
from mezzotint.plan.plan import Step, View

CASES = 1000
MAX_CYCLE_ERROR = 0.02
_TYPES = ("q8_0", "q3_K", "f16", "f32")
# Linear layers of SD-Turbo, as (inputs, outputs): one for each length of row that it has.
_LAYERS = (
    (320, 320),
    (640, 640),
    (1024, 320),
    (1280, 320),
    (2560, 640),
    (4096, 1024),
    (5120, 1280),
)


@dataclass(frozen=True)
class _Watched(ImaxBackend):
    """Before each step on the array, it runs a trial on that step's inputs."""

    trials: dict[str, list[Trial]] = field(default_factory=lambda: defaultdict(list))

    def binder(self) -> Binder:
        bind_plainly, simulator = super().binder(), Simulator(self.design)

        def bind(
            step: Step[View], operands: Mapping[str, Array], weights: Mapping[str, Encoded]
        ) -> Call:
            call, binding = bind_plainly(step, operands, weights), self.binding_of(step)

            def watched() -> None:
                assert binding
                self.trials[binding.name].append(
                    binding.step_trial(
                        step, operands, weights, self.design, self.processor, simulator
                    )
                )
                call()

            return watched if binding else call

        return bind


def verify(device: Device, model: str | os.PathLike[str] | None = None) -> list[Check]:
    """Try each kernel of an IMAX3 device on seeded cases, and on layers.

    The layers are those of `model` in one step of a picture, or else have SD-Turbo's shapes and
    seeded weights. A case fails if any bit differs, or the cycles of any phase by more than 2%.
    """
    backend = device.backend(choose_processor())
    if not isinstance(backend, ImaxBackend):
        raise MezzotintError(f"{device.name} is not an IMAX3 device. Start from imax3-fpga.")
    design, processor = backend.design, backend.processor
    watched = _Watched(design, processor, backend.bindings)
    if model is None:
        _run_seeded_layers(watched)
    else:
        _run_model(watched, replace(device, make_backend=lambda *_: watched), model)
    where = "SD-Turbo's layer shapes" if model is None else "the model's layers"
    one_thread = replace(processor, threads=1)
    checks = []
    for binding in backend.bindings:
        rng = np.random.default_rng(0)
        seeded = binding.seeded_trials(design, one_thread, Simulator(design), rng)
        checks.append(judge(f"{binding.name} kernel, seeded", itertools.islice(seeded, CASES)))
        if layers := watched.trials[binding.name]:
            checks.append(judge(f"{binding.name} kernel, {where}", layers))
    return checks


def judge(name: str, trials: Iterable[Trial]) -> Check:
    """Count the trials whose bits or cycles differ."""
    cases = mismatches = 0
    worst = 0.0
    for trial in trials:
        counted = trial.simulated_cycles
        error = max(abs(trial.modelled_cycles[p] - n) / max(n, 1) for p, n in counted.items())
        same = trial.fast.shape == trial.simulated.shape and (
            trial.fast.tobytes() == trial.simulated.tobytes()
        )
        cases, worst = cases + 1, max(worst, error)
        mismatches += not same or error > MAX_CYCLE_ERROR
    return Check(name, cases, mismatches, worst)


def _run_model(backend: ImaxBackend, device: Device, model: str | os.PathLike[str]) -> None:
    for dtype in _TYPES:
        if any(_offloads(backend, graph, dtype) for graph in _layer_graphs()):
            load(model, dtype=dtype, device=device).generate(steps=1, cfg_scale=1)


def _run_seeded_layers(backend: ImaxBackend) -> None:
    rng, engine = np.random.default_rng(0), backend.processor.start()
    for dtype, graph in itertools.product(_TYPES, _layer_graphs()):
        if not _offloads(backend, graph, dtype):
            continue
        ((name, weight),) = graph.parameters.items()
        values = rng.standard_normal(weight.shape, np.float32) / weight.shape[-1] ** 0.5
        plain = Encoded(F32, weight.shape, values.view(np.uint8).ravel())
        stored = recode(engine, plain, WEIGHT_TYPES[dtype])
        program = Program(backend, backend.lower(graph, {name: stored.dtype}), {name: stored})
        program.run({"x": rng.standard_normal(graph.inputs["x"].shape, np.float32)})


def _layer_graphs() -> Iterator[Graph]:
    for inputs, outputs in _LAYERS:
        g = Builder("unet")
        yield g.finish(g.linear("linear", g.input("x", 17, inputs), outputs, bias=False))


def _offloads(backend: ImaxBackend, graph: Graph, dtype: str) -> bool:
    if graph.inputs["x"].channels % WEIGHT_TYPES[dtype].block_length:
        return False
    plan = backend.lower(graph, dict.fromkeys(graph.parameters, WEIGHT_TYPES[dtype]))
    return any(map(backend.binding_of, plan.steps))
