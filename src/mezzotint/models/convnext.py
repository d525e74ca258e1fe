"""The ConvNext U-Net of denoising-diffusion-pytorch 0.11, which the Zynq paper runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mezzotint.graph.builder import Builder
from mezzotint.graph.graph import Graph, Tensor
from mezzotint.models.config import Depth, Width, Widths, read_config

CLASS_NAME = "ConvNextUnet"
_EPSILON = 1e-5
_HEADS, _HEAD_WIDTH = 4, 32


@dataclass(frozen=True)
class ConvNextConfig:
    """The defaults are the paper's network. That has no attention, where the package's has."""

    sample_size: Width = 64
    in_channels: Width = 3
    out_channels: Width = 3
    init_channels: Width = 20
    block_out_channels: Widths = (32, 64, 128, 256)
    multiplier: Depth = 2
    attention: bool = False


def read_convnext_config(raw: Mapping[str, Any]) -> ConvNextConfig:
    """Check a config whose class is CLASS_NAME."""
    return read_config(ConvNextConfig, "U-Net", raw, fixed={})


def convnext_unet(config: ConvNextConfig, height: int, width: int) -> Graph:
    """From a "sample" of this size and a "timestep", to the predicted noise."""
    g, widths = Builder("unet"), config.block_out_channels
    waves = g.sinusoid(g.input("timestep", 1, 1), widths[0], cosines_first=False, frequency_shift=1)
    time = g.activation("gelu", g.linear("time_mlp.1", waves, 4 * widths[0]))
    time = g.activation("gelu", g.linear("time_mlp.3", time, time.channels))

    def level(g: Builder, x: Tensor, channels: int) -> Tensor:
        x = _block(g["0"], x, time, channels, config.multiplier)
        x = _block(g["1"], x, time, channels, config.multiplier)
        return _attention(g["2.fn"], x, linear=True) if config.attention else x

    x = g.input("sample", height, width, config.in_channels)
    x = g.conv("init_conv", x, config.init_channels, kernel=7)
    skips = []
    for index, channels in enumerate(widths):
        x = level(g[f"downs.{index}"], x, channels)
        skips.append(x)
        if index < len(widths) - 1:
            x = g.conv(f"downs.{index}.3", x, channels, kernel=4, stride=2, padding=1)

    x = _block(g["mid_block1"], x, time, x.channels, config.multiplier)
    x = _attention(g["mid_attn.fn"], x, linear=False) if config.attention else x
    x = _block(g["mid_block2"], x, time, x.channels, config.multiplier)

    # The skip of the first level is never used.
    for index, channels in enumerate(reversed(widths[:-1])):
        up = g[f"ups.{index}"]
        x = level(up, up.concat(x, skips.pop()), channels)
        x = up.conv("3", x, channels, kernel=4, stride=2, padding=1, transposed=True)
    x = _block(g["final_conv.0"], x, None, x.channels, config.multiplier)
    return g.finish(g.conv("final_conv.1", x, config.out_channels, kernel=1))


def _block(g: Builder, x: Tensor, time: Tensor | None, channels: int, multiplier: int) -> Tensor:
    """A depthwise convolution, the time, two convolutions with a GELU between, and a shortcut."""
    h = g.conv("ds_conv", x, x.channels, kernel=7, groups=x.channels)
    if time is not None:
        h = g.add(h, g.linear("mlp.1", time, x.channels))
    h = g.conv("net.1", g.layer_norm("net.0", h, _EPSILON), multiplier * channels, kernel=3)
    h = g.conv(
        "net.4", g.layer_norm("net.3", g.activation("gelu", h), _EPSILON), channels, kernel=3
    )
    return g.add(h, x if x.channels == channels else g.conv("res_conv", x, channels, kernel=1))


def _attention(g: Builder, x: Tensor, *, linear: bool) -> Tensor:
    h = g.layer_norm("norm", x, _EPSILON)
    joined = g.conv("fn.to_qkv", h, 3 * _HEADS * _HEAD_WIDTH, kernel=1, bias=False)
    query, key, value = g.split(joined, 3)
    if not linear:
        h = g.attention(query, key, value, _HEADS)
        return g.add(g.conv("fn.to_out", h, x.channels, kernel=1), x)
    h = g.conv("fn.to_out.0", g.linear_attention(query, key, value, _HEADS), x.channels, kernel=1)
    return g.add(g.layer_norm("fn.to_out.1", h, _EPSILON), x)
