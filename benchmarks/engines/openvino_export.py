"""Export the three networks to OpenVINO with static shapes, for `openvino_run`."""

from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import openvino as ov
import torch
from diffusers import AutoencoderKL, EulerDiscreteScheduler, StableDiffusionPipeline

from benchmarks.cache import WORK, cached
from benchmarks.job import Job


def prepare(job: Job, scratch: Path) -> None:
    """Link the cached export into `scratch`, and write the job's schedule and noise beside it."""
    batch = 2 if job.guidance > 1 else 1
    name = f"openvino-{version('openvino')}-{job.model}-{job.size}px-batch{batch}"
    (scratch / "export").symlink_to(cached(WORK / name, partial(_export, job, batch)))

    # Taken from diffusers here, so that the measured process need not hold PyTorch.
    scheduler = EulerDiscreteScheduler.from_pretrained(job.folder / "scheduler")
    scheduler.set_timesteps(job.steps)
    generator = torch.Generator().manual_seed(job.seed)
    noise = torch.randn(1, 4, job.size // 8, job.size // 8, generator=generator)
    np.savez(
        scratch / "sampling.npz",
        latents=(noise * scheduler.init_noise_sigma).numpy(),
        timesteps=scheduler.timesteps.numpy(),
        sigmas=scheduler.sigmas.numpy(),
    )


class _Decoder(torch.nn.Module):
    def __init__(self, vae: AutoencoderKL) -> None:
        super().__init__()
        self.vae = vae

    def forward(self, latents: torch.Tensor) -> torch.Tensor:
        return self.vae.decode(latents / self.vae.config.scaling_factor).sample / 2 + 0.5


class _FirstOutput(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.network(*inputs)[0]


@torch.no_grad()
def _export(job: Job, batch: int, folder: Path) -> None:
    pipeline = StableDiffusionPipeline.from_pretrained(job.folder, dtype=torch.float32)
    length = pipeline.tokenizer.model_max_length
    tokenizer = pipeline.tokenizer.backend_tokenizer
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=pipeline.tokenizer.pad_token_id)
    tokenizer.save(str(folder / "tokenizer.json"))

    latents = torch.zeros(batch, 4, job.size // 8, job.size // 8)
    tokens = torch.zeros(batch, length, dtype=torch.int64)
    context = torch.zeros(batch, length, pipeline.unet.config.cross_attention_dim)
    networks = {
        "text": (_FirstOutput(pipeline.text_encoder), (tokens,)),
        "unet": (_FirstOutput(pipeline.unet), (latents, torch.zeros(1), context)),
        "vae": (_Decoder(pipeline.vae), (latents[:1],)),
    }
    for name, (network, inputs) in networks.items():
        # Traced here because OpenVINO's own tracing would run each network again to check it.
        traced = torch.jit.trace(network.eval(), inputs, check_trace=False)
        shapes = [tensor.shape for tensor in inputs]
        model = ov.convert_model(traced, example_input=inputs, input=shapes)
        ov.save_model(model, folder / f"{name}.xml")
