"""OpenVINO, on the networks and the schedule that `openvino_export` leaves."""

import time
from pathlib import Path

import numpy as np
import openvino as ov
from tokenizers import Tokenizer

from benchmarks.engines import Generate
from benchmarks.job import Job
from benchmarks.pictures import Pixels, to_pixels


def load(job: Job, scratch: Path) -> Generate:
    """Compile the networks. By default OpenVINO aims at latency, in bf16 where the CPU has it."""
    export = scratch / "export"
    core = ov.Core()
    text, unet, vae = (
        core.compile_model(export / f"{name}.xml", "CPU", {"INFERENCE_NUM_THREADS": job.threads})
        for name in ("text", "unet", "vae")
    )
    tokenizer = Tokenizer.from_file(str(export / "tokenizer.json"))
    sampling = dict(np.load(scratch / "sampling.npz"))
    guided = job.guidance > 1

    def sample(context: np.ndarray) -> np.ndarray:
        latents, sigmas = sampling["latents"], sampling["sigmas"]
        for step, timestep in enumerate(sampling["timesteps"]):
            scaled = latents / np.sqrt(sigmas[step] ** 2 + 1)
            noise = unet([scaled.repeat(len(context), axis=0), np.array([timestep]), context])[0]
            if guided:
                noise = noise[:1] + job.guidance * (noise[1:] - noise[:1])
            latents = latents + (sigmas[step + 1] - sigmas[step]) * noise
        return latents

    def generate(prompt: str) -> tuple[Pixels, dict[str, float]]:
        start = time.perf_counter()
        prompts = ["", prompt] if guided else [prompt]
        context = text(np.array([tokenizer.encode(each).ids for each in prompts]))[0]
        encoded = time.perf_counter()
        latents = sample(context)
        sampled = time.perf_counter()
        pixels = to_pixels(vae(latents)[0][0].transpose(1, 2, 0))
        decoded = time.perf_counter()
        return pixels, {
            "text": encoded - start,
            "unet": sampled - encoded,
            "vae": decoded - sampled,
        }

    return generate
