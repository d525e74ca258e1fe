"""Loading a model, and generating pictures with it."""

import os
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from mezzotint.backends.modelled import ModelledBackend
from mezzotint.blocks.dtypes import Encoded
from mezzotint.blocks.processor import choose_processor
from mezzotint.devices.registry import Device, find_device
from mezzotint.pipeline.free_memory import require_memory
from mezzotint.pipeline.job import Job, Tokens, plan_job
from mezzotint.pipeline.opened import open_checked, recipe_for
from mezzotint.pipeline.report import Report, modelled_report
from mezzotint.pipeline.result import Result, describe_picture
from mezzotint.pipeline.run import Progress, Run
from mezzotint.pipeline.settings import resolve_settings
from mezzotint.version import VERSION


class Model:
    """A model on a device. `load` makes one."""

    def __init__(
        self, model: str | os.PathLike[str], dtype: str | None, device: Device, threads: int | None
    ) -> None:
        began = time.perf_counter()
        self._device = device
        self._processor = choose_processor(threads)
        self._backend = self._device.backend(self._processor)
        self._opened = open_checked(model, recipe_for(dtype, self._backend))
        self._tokenizer = self._opened.build_tokenizer()
        self._unreported_load_seconds = time.perf_counter() - began

    def generate(
        self,
        prompt: str = "",
        *,
        negative_prompt: str = "",
        width: int | None = None,
        height: int | None = None,
        steps: int = 20,
        cfg_scale: float = 7.0,
        seed: int = 42,
        batch_count: int = 1,
        sampling_method: str | None = None,
        eta: float | None = None,
        rng: str = "cuda",
        prediction: str | None = None,
        progress: Progress | None = None,
    ) -> Result:
        """Draw `batch_count` pictures. The arguments are the flags of `mezzotint generate`.

        None takes the model's own size, sampler or prediction type. `progress` is called with a
        stage ("load", "text", "unet" or "vae") and the fraction of it that is done. The first call
        also converts the weights, once the plan has shown that the job fits in memory.
        """
        began = time.perf_counter()
        opened, store = self._opened, self._opened.weights
        progress = progress or (lambda stage, fraction: None)
        settings = resolve_settings(
            opened.architecture,
            prompt=prompt,
            negative_prompt=negative_prompt,
            width=width,
            height=height,
            steps=steps,
            cfg_scale=cfg_scale,
            seed=seed,
            batch_count=batch_count,
            sampling_method=sampling_method,
            eta=eta,
            rng=rng,
            prediction=prediction,
        )
        job = plan_job(
            opened.architecture,
            settings,
            self._encode,
            lambda graph: self._backend.lower(graph, store.types),
        )
        require_memory(job.working_bytes(), store.bytes_to_convert(job.weight_names))
        weights = self._load_weights(job, progress)
        load_seconds = self._unreported_load_seconds + time.perf_counter() - began
        self._unreported_load_seconds = 0.0

        run = Run(job, self._backend, weights, lambda p: store.release(p.weight_types), progress)
        images = run.pictures()
        for index, image in enumerate(images):
            image.info["parameters"] = describe_picture(
                settings, index, opened.files.name, opened.recipe, VERSION
            )
        report = Report(
            model=opened.files.name,
            device=self._device.name,
            recipe=opened.recipe,
            settings=asdict(settings),
            machine=asdict(self._processor),
            load_seconds=load_seconds,
            spans=tuple(run.spans),
        )
        if isinstance(self._backend, ModelledBackend):
            report = modelled_report(report, self._device.design, self._backend, job.runs())
        return Result(images, report)

    def _encode(self, text: str, length: int) -> Tokens:
        assert self._tokenizer
        return self._tokenizer.encode(text, length)

    def _load_weights(self, job: Job, progress: Progress) -> dict[str, Encoded]:
        engine, names, weights = self._processor.start(), job.weight_names, {}
        for done, name in enumerate(names, 1):
            weights[name] = self._opened.weights.load(engine, name)
            progress("load", done / len(names))
        return weights


def load(
    model: str | os.PathLike[str],
    *,
    dtype: str | None = None,
    device: str | os.PathLike[str] | Device = "cpu",
    overrides: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Model:
    """Open a diffusers folder, a GGUF from `mezzotint convert`, or a Hugging Face name.

    `dtype` is "f32", "f16", "bf16", "q8_0" or "q3_K"; by default weights stay as they are.
    `device` is a preset or a TOML file, and `overrides` changes its keys, as `--set` does.
    `threads` defaults to one for each core, and never changes a picture.
    """
    return Model(model, dtype, find_device(device, overrides), threads)
