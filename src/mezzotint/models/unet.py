"""The U-Net of DDPM (Ho et al. 2020), and of latent diffusion, which adds transformers to it."""

from collections.abc import Callable

from mezzotint.graph.builder import Builder
from mezzotint.graph.graph import Graph, Tensor
from mezzotint.models.layers import (
    Norm,
    attend,
    attention_block,
    output_block,
    res_block,
    upsample_block,
)
from mezzotint.models.unet_config import ConditionalConfig, UNetConfig, at_level

# A network's kind of attention, given the scope, the features and the level.
_Attend = Callable[[Builder, Tensor, int], Tensor]


def unet(config: UNetConfig, height: int, width: int, context_rows: int = 0) -> Graph:
    """From a "sample" of this size, a "timestep" and any "context", to the prediction."""
    g = Builder("unet")
    norm, widths = Norm(config.norm_num_groups, config.norm_eps), config.block_out_channels
    bottom = len(widths) - 1
    attention, middle_attention = _attentions(g, config, context_rows)
    time = _time_embedding(g, config)
    x = g.conv("conv_in", g.input("sample", height, width, config.in_channels), widths[0], kernel=3)

    skips = [x]
    for level, kind in enumerate(config.down_block_types):
        block = g[f"down_blocks.{level}"]
        for layer in range(at_level(config.layers_per_block, level)):
            x = res_block(block[f"resnets.{layer}"], x, time, widths[level], norm)
            if "Attn" in kind:
                x = attention(block[f"attentions.{layer}"], x, level)
            skips.append(x)
        if level < bottom:
            # Without padding on the top and left, DDPM still pads the bottom and right.
            padding = (config.downsample_padding, config.downsample_padding, 1, 1)
            x = block.conv(
                "downsamplers.0.conv", x, x.channels, kernel=3, stride=2, padding=padding
            )
            skips.append(x)

    if config.mid_block_type:
        x = res_block(g["mid_block.resnets.0"], x, time, x.channels, norm)
        x = middle_attention(g["mid_block.attentions.0"], x, bottom)
        x = res_block(g["mid_block.resnets.1"], x, time, x.channels, norm)

    for index, up_kind in enumerate(config.up_block_types):
        block, level = g[f"up_blocks.{index}"], bottom - index
        for layer in range(at_level(config.layers_per_block, level) + 1):
            x = block.concat(x, skips.pop())
            x = res_block(block[f"resnets.{layer}"], x, time, widths[level], norm)
            if "Attn" in up_kind:
                x = attention(block[f"attentions.{layer}"], x, level)
        if level > 0:
            x = upsample_block(block, x, *skips[-1].shape[:2])
    return g.finish(output_block(g, x, config.out_channels, norm))


def _time_embedding(g: Builder, config: UNetConfig) -> Tensor:
    base = config.block_out_channels[0]
    channels = config.time_embedding_dim or 4 * base
    waves = g.sinusoid(
        g.input("timestep", 1, 1),
        base,
        cosines_first=config.flip_sin_to_cos,
        frequency_shift=config.freq_shift,
    )
    g = g["time_embedding"]
    return g.linear("linear_2", g.silu(g.linear("linear_1", waves, channels)), channels)


def _attentions(g: Builder, config: UNetConfig, context_rows: int) -> tuple[_Attend, _Attend]:
    """The attention of the down and up blocks, and that of the middle block."""
    if isinstance(config, ConditionalConfig):
        context = g.input("context", context_rows, config.cross_attention_dim)

        def transformer(g: Builder, x: Tensor, level: int) -> Tensor:
            only_cross = at_level(config.only_cross_attention, level)
            return _transformer(g, x, context, config, level, bool(only_cross))

        return transformer, lambda g, x, level: _transformer(g, x, context, config, level, False)

    def self_attention(groups: int) -> _Attend:
        norm, head_width = Norm(groups, config.norm_eps), config.attention_head_dim
        return lambda g, x, _: attention_block(g, x, x.channels // (head_width or x.channels), norm)

    middle = self_attention(config.attn_norm_num_groups or config.norm_num_groups)
    return self_attention(config.norm_num_groups), (
        middle if config.add_attention else lambda g, x, _: x
    )


def _transformer(
    g: Builder, x: Tensor, context: Tensor, config: ConditionalConfig, level: int, only_cross: bool
) -> Tensor:
    """Pixels as tokens: they attend to each other, then to the prompt, then pass a GEGLU.

    With `only_cross` they attend to the prompt both times.
    """

    def project(name: str, h: Tensor) -> Tensor:
        if config.use_linear_projection:
            return g.linear(name, h, x.channels)
        return g.conv(name, h, x.channels, kernel=1)

    heads = at_level(config.num_attention_heads or config.attention_head_dim, level)
    h = project("proj_in", g.group_norm("norm", x, config.norm_num_groups, 1e-6))
    for index in range(at_level(config.transformer_layers_per_block, level)):
        b = g[f"transformer_blocks.{index}"]
        normal = b.layer_norm("norm1", h, 1e-5)
        h = b.add(
            h, attend(b["attn1"], normal, context if only_cross else normal, heads, bias=False)
        )
        h = b.add(h, attend(b["attn2"], b.layer_norm("norm2", h, 1e-5), context, heads, bias=False))
        wide = b.linear("ff.net.0.proj", b.layer_norm("norm3", h, 1e-5), 8 * h.channels)
        value, gate = b.split(wide, 2)
        gated = b.multiply(value, b.activation("gelu", gate))
        h = b.add(h, b.linear("ff.net.2", gated, h.channels))
    return g.add(x, project("proj_out", h))
