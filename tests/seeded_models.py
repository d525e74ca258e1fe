"""Small Stable Diffusion pipelines with seeded weights, built by diffusers."""

import json

import numpy as np
import torch
from diffusers import (
    AutoencoderKL,
    AutoencoderTiny,
    EulerDiscreteScheduler,
    PNDMScheduler,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from safetensors.torch import load_file, save_file
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from benchmarks.vocabulary import write_tokenizer

CIFAR = "google/ddpm-cifar10-32"
BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}


def perturbed(module):
    """Norms start at one and zero, which would hide an engine that ignored them."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    return module.eval()


def build_pipeline(family, scratch):
    """SD 1 and SD 2 differ in projections, heads, activation, padding and scheduler."""
    sd2 = family == "sd2"
    torch.manual_seed(sd2)
    write_tokenizer(scratch / "tokenizer", "!" if sd2 else "<|endoftext|>")
    text = CLIPTextConfig(
        hidden_size=32,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        hidden_act="gelu" if sd2 else "quick_gelu",
    )
    unet = UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(32, 64, 64),
        down_block_types=("CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=32,
        attention_head_dim=(2, 4, 4) if sd2 else 8,
        use_linear_projection=sd2,
        norm_num_groups=8,
    )
    vae = AutoencoderKL(
        block_out_channels=(16, 32, 32, 64),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        norm_num_groups=8,
    )
    scheduler = (
        EulerDiscreteScheduler(**BETAS, timestep_spacing="trailing", steps_offset=1)
        if sd2
        else PNDMScheduler(**BETAS, skip_prk_steps=True, steps_offset=1)
    )
    pipeline = StableDiffusionPipeline(
        vae=perturbed(vae),
        text_encoder=perturbed(CLIPTextModel(text)),
        tokenizer=CLIPTokenizer.from_pretrained(scratch / "tokenizer"),
        unet=perturbed(unet),
        scheduler=scheduler,
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def psnr(a, b):
    """In dB, between two 8-bit pictures."""
    error = np.mean((np.asarray(a, float) - np.asarray(b, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-10))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(component, change):
    """Rewrite a component's file after `change` has had its tensors."""
    (path,) = component.glob("*.safetensors")
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    save_file(tensors, path)


def build_plain_pipeline(family, tokenizer, **unet_changes):
    """A pipeline whose heads and groups are those that a file with no config is taken to have."""
    sd2 = family == "sd2"
    torch.manual_seed(2 + sd2)
    text = CLIPTextConfig(
        hidden_size=32,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=1,
        hidden_act="gelu" if sd2 else "quick_gelu",
    )
    unet = {
        "sample_size": 8,
        "block_out_channels": (32, 128 if sd2 else 64),
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
        "layers_per_block": 1 if sd2 else 2,
        "cross_attention_dim": 32,
        "attention_head_dim": (1, 2) if sd2 else 8,
        "use_linear_projection": sd2,
    }
    vae = AutoencoderKL(
        block_out_channels=(32, 32, 32, 64),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
    )
    pipeline = StableDiffusionPipeline(
        vae=perturbed(vae),
        text_encoder=perturbed(CLIPTextModel(text)),
        tokenizer=tokenizer,
        unet=perturbed(UNet2DConditionModel(**unet | unet_changes)),
        scheduler=EulerDiscreteScheduler(**BETAS, timestep_spacing="trailing", steps_offset=1),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def build_taesd():
    """Its weights are large enough for the input to reach the picture through thirty layers."""
    torch.manual_seed(4)
    widths = (32,) * 4
    taesd = AutoencoderTiny(encoder_block_out_channels=widths, decoder_block_out_channels=widths)
    with torch.no_grad():
        for parameter in taesd.parameters():
            parameter *= 1.5
        taesd.decoder.layers[-1].bias.fill_(0.5)
    return taesd.eval()
