"""Architectures that can be named without their weights."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Published:
    """A model's configs, and how it is usually run."""

    configs: dict[str, dict[str, Any]]
    steps: int
    cfg_scale: float


_UNET = {
    "_class_name": "UNet2DConditionModel",
    "sample_size": 64,
    "block_out_channels": [320, 640, 1280, 1280],
    "down_block_types": ["CrossAttnDownBlock2D"] * 3 + ["DownBlock2D"],
    "up_block_types": ["UpBlock2D"] + ["CrossAttnUpBlock2D"] * 3,
}
_VAE = {
    "block_out_channels": [128, 256, 512, 512],
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "layers_per_block": 2,
}
_EULER = {
    "_class_name": "EulerDiscreteScheduler",
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "steps_offset": 1,
}
_CONVNEXT = {"_class_name": "ConvNextUnet"}
_COSINE_DDPM = {"_class_name": "DDPMScheduler", "beta_schedule": "squaredcos_cap_v2"}

PUBLISHED = {
    "sd-turbo": Published(
        {
            "unet": _UNET
            | {
                "attention_head_dim": [5, 10, 20, 20],
                "cross_attention_dim": 1024,
                "use_linear_projection": True,
            },
            "text": {
                "hidden_size": 1024,
                "intermediate_size": 4096,
                "num_hidden_layers": 23,
                "num_attention_heads": 16,
                "hidden_act": "gelu",
            },
            "vae": _VAE,
            "scheduler": _EULER | {"timestep_spacing": "trailing"},
        },
        steps=1,
        cfg_scale=1.0,
    ),
    "sd15": Published(
        {
            "unet": _UNET | {"attention_head_dim": 8, "cross_attention_dim": 768},
            "text": {
                "hidden_size": 768,
                "intermediate_size": 3072,
                "num_hidden_layers": 12,
                "num_attention_heads": 12,
            },
            "vae": _VAE,
            "scheduler": _EULER | {"timestep_spacing": "leading"},
        },
        steps=20,
        cfg_scale=7.0,
    ),
    "convnext-unet": Published(
        {"unet": _CONVNEXT, "scheduler": _COSINE_DDPM}, steps=1, cfg_scale=1.0
    ),
    "convnext-unet-attention": Published(
        {"unet": _CONVNEXT | {"attention": True}, "scheduler": _COSINE_DDPM}, steps=1, cfg_scale=1.0
    ),
}
