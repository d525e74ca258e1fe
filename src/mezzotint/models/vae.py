"""Latent diffusion's autoencoder (Rombach et al. 2022)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from mezzotint.graph.builder import Builder
from mezzotint.graph.graph import Graph, Tensor
from mezzotint.models.config import Depth, Width, Widths, read_config
from mezzotint.models.layers import Norm, attention_block, output_block, res_block, upsample_block

_FIXED = {
    "_class_name": "AutoencoderKL",
    "act_fn": "silu",
    "in_channels": 3,
    "out_channels": 3,
    "shift_factor": 0,
    "latents_mean": None,
    "latents_std": None,
}


@dataclass(frozen=True)
class VaeConfig:
    """The keys and defaults of diffusers' AutoencoderKL."""

    block_out_channels: Widths = (64,)
    up_block_types: tuple[Literal["UpDecoderBlock2D"], ...] = ("UpDecoderBlock2D",)
    layers_per_block: Depth = 1
    latent_channels: Width = 4
    norm_num_groups: Width = 32
    scaling_factor: Annotated[float, Field(gt=0)] = 0.18215
    use_quant_conv: bool = True
    use_post_quant_conv: bool = True
    mid_block_add_attention: bool = True

    def __post_init__(self) -> None:
        if len(self.up_block_types) != len(self.block_out_channels):
            raise ValueError("up_block_types and block_out_channels differ in length")

    @property
    def scale(self) -> int:
        """Pixels along a side for each latent."""
        return 1 << (len(self.block_out_channels) - 1)


def read_vae_config(raw: Mapping[str, Any]) -> VaeConfig:
    """Check a vae/config.json."""
    return read_config(VaeConfig, "VAE", raw, _FIXED)


def vae_decoder(config: VaeConfig, height: int, width: int) -> Graph:
    """From a "latent" of this size, already divided by the scaling factor, to RGB in -1..1."""
    g = Builder("vae")
    norm, widths = Norm(config.norm_num_groups, 1e-6), config.block_out_channels[::-1]
    x = g.input("latent", height, width, config.latent_channels)
    if config.use_post_quant_conv:
        x = g.conv("post_quant_conv", x, x.channels, kernel=1)

    g = g["decoder"]
    x = _middle(g, g.conv("conv_in", x, widths[0], kernel=3), config, norm)
    for level, channels in enumerate(widths):
        block = g[f"up_blocks.{level}"]
        for layer in range(config.layers_per_block + 1):
            x = res_block(block[f"resnets.{layer}"], x, None, channels, norm)
        if level < len(widths) - 1:
            x = upsample_block(block, x, 2 * x.shape[0], 2 * x.shape[1])
    return g.finish(output_block(g, x, 3, norm))


def vae_encoder(config: VaeConfig, height: int, width: int) -> Graph:
    """From a "picture" of this size, RGB in -1..1, to its latent's means and log-variances."""
    top = Builder("vae")
    g, norm, widths = top["encoder"], Norm(config.norm_num_groups, 1e-6), config.block_out_channels
    x = g.conv("conv_in", g.input("picture", height, width, 3), widths[0], kernel=3)
    for level, channels in enumerate(widths):
        block = g[f"down_blocks.{level}"]
        for layer in range(config.layers_per_block):
            x = res_block(block[f"resnets.{layer}"], x, None, channels, norm)
        if level < len(widths) - 1:
            x = block.conv(
                "downsamplers.0.conv", x, channels, kernel=3, stride=2, padding=(0, 0, 1, 1)
            )
    x = output_block(g, _middle(g, x, config, norm), 2 * config.latent_channels, norm)
    return g.finish(top.conv("quant_conv", x, x.channels, kernel=1) if config.use_quant_conv else x)


def _middle(g: Builder, x: Tensor, config: VaeConfig, norm: Norm) -> Tensor:
    x = res_block(g["mid_block.resnets.0"], x, None, x.channels, norm)
    if config.mid_block_add_attention:
        x = attention_block(g["mid_block.attentions.0"], x, 1, norm)
    return res_block(g["mid_block.resnets.1"], x, None, x.channels, norm)
