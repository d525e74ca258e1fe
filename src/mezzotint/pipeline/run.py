"""Running a Job's stages in turn, with a clock on each."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
from PIL import Image

from mezzotint.backends.program import Array, Backend, Program
from mezzotint.blocks.dtypes import Encoded
from mezzotint.errors import MezzotintError
from mezzotint.pipeline.job import Job
from mezzotint.plan.plan import Plan
from mezzotint.plan.timeline import Span
from mezzotint.sampling.noise import RNGS
from mezzotint.sampling.samplers import sample

# Called with a stage's name and the fraction of it that is done.
Progress = Callable[[str, float], None]


class _Stage:
    """One stage's programs, with its progress and its check for NaN."""

    def __init__(self, name: str, programs: list[Program], work: int, progress: Progress) -> None:
        self.name, self.programs = name, programs
        self._work, self._done, self._progress = work, 0, progress

    def run(self, index: int, **inputs: Array) -> Array:
        return self.checked(self.programs[index].run(inputs, self._advance))

    def checked(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise MezzotintError(
                f"The {self.name} stage produced a NaN or an infinity, so there is no picture. "
                "Try the type f32 and a usual CFG scale; if that fails too, the model is damaged."
            )
        return values

    def _advance(self, work: int) -> None:
        self._done += work
        self._progress(self.name, min(1.0, self._done / self._work))


class Run:
    """A job under way. Only one stage's arenas and mapped weights are resident at a time."""

    def __init__(
        self,
        job: Job,
        backend: Backend,
        weights: Mapping[str, Encoded],
        release: Callable[[Plan], None],
        progress: Progress,
    ) -> None:
        self._job, self._backend, self._weights = job, backend, weights
        self._release, self._progress = release, progress
        self.spans: list[Span] = []

    def pictures(self) -> list[Image.Image]:
        """Encode the prompts, denoise every sample, then decode every sample."""
        job = self._job
        # An overflow in a sampler is reported by the check on its result.
        with np.errstate(all="ignore"):
            contexts = self._encode(job.text) if job.text else []
            samples = self._denoise(contexts)
            return self._decode(job.vae, samples) if job.vae else list(map(_picture, samples))

    def _encode(self, plan: Plan) -> list[Array]:
        positions = np.arange(plan.inputs["positions"].shape[0], dtype=np.float32)[:, None]
        with self._stage(plan) as stage:
            return [
                np.concatenate(
                    [stage.run(0, tokens=p[:, None], positions=positions) for p in pieces]
                )
                for pieces in self._job.prompts
            ]

    def _denoise(self, contexts: list[Array]) -> list[Array]:
        job, settings = self._job, self._job.settings
        plans = list(job.unets.values())
        passes = [
            (list(job.unets).index(len(tokens)), {"context": context})
            for tokens, context in zip(job.prompts, contexts, strict=True)
        ] or [(0, {})]

        # Samplers are channels-first, because a seed's noise is drawn in that order.
        def predict(stage: _Stage, x: Array, timestep: float) -> Array:
            inputs = {"sample": x[0].transpose(1, 2, 0), "timestep": np.array(timestep, np.float32)}
            output, *negative = (stage.run(index, **inputs, **more) for index, more in passes)
            if negative:
                output = negative[0] + settings.cfg_scale * (output - negative[0])
            return output.transpose(2, 0, 1)[None]

        height, width, channels = plans[0].output.shape
        samples = []
        with self._stage(*plans) as stage:
            for seed in range(settings.seed, settings.seed + settings.batch_count):
                for x in sample(
                    partial(predict, stage),
                    (1, channels, height, width),
                    settings.schedule(job.architecture),
                    settings.sampling_method,
                    settings.steps,
                    RNGS[settings.rng](seed),
                    settings.eta,
                ):
                    stage.checked(x)
                samples.append(x[0].transpose(1, 2, 0))
        return samples

    def _decode(self, plan: Plan, samples: list[Array]) -> list[Image.Image]:
        assert self._job.architecture.vae
        factor = self._job.architecture.vae.scaling_factor
        with self._stage(plan) as stage:
            return [_picture(stage.run(0, latent=latent / factor)) for latent in samples]

    @contextmanager
    def _stage(self, *plans: Plan) -> Iterator[_Stage]:
        name, began = plans[0].stage, time.perf_counter()
        self._progress(name, 0.0)
        programs = [Program(self._backend, plan, self._weights) for plan in plans]
        yield _Stage(name, programs, self._job.multiply_adds(name), self._progress)

        start_seconds = self._end_seconds()
        while programs:  # emptying the list frees the arenas and ends the threads
            self.spans += programs.pop(0).spans(self._end_seconds())
        self._release(plans[0])
        # All that was no kernel: Python, the sampler, and getting and freeing memory.
        end_seconds = self._end_seconds()
        rest = time.perf_counter() - began - (end_seconds - start_seconds)
        self.spans.append(
            Span(name, f"{name}.other", (), "Other", "host", end_seconds, rest, 1, 0, 0, "measured")
        )

    def _end_seconds(self) -> float:
        return self.spans[-1].start_seconds + self.spans[-1].seconds if self.spans else 0.0


def _picture(values: Array) -> Image.Image:
    """From channels in -1..1 to an RGB or grey picture."""
    levels = np.rint(np.clip(values / 2 + 0.5, 0, 1) * 255).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)
