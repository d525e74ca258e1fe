"""What a model's configs describe: its networks and its noise schedule, without weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from mezzotint.errors import MezzotintError
from mezzotint.graph.graph import Graph, Parameter
from mezzotint.models import convnext, taesd
from mezzotint.models.clip import TextConfig, read_text_config, text_encoder
from mezzotint.models.unet import unet
from mezzotint.models.unet_config import ConditionalConfig, UNetConfig, read_unet_config
from mezzotint.models.vae import VaeConfig, read_vae_config, vae_decoder, vae_encoder
from mezzotint.sampling.schedules import Schedule

_FAMILIES_BY_TEXT_WIDTH = {768: "sd1", 1024: "sd2"}


@dataclass(frozen=True)
class Architecture:
    """Stable Diffusion has all three networks. A DDPM has only a U-Net, which works on pixels."""

    unet: UNetConfig | convnext.ConvNextConfig
    schedule: Schedule
    text: TextConfig | None = None
    vae: VaeConfig | taesd.TaesdConfig | None = None
    preview: taesd.TaesdConfig | None = None

    @property
    def family(self) -> str:
        """One of "sd1", "sd2" (SD-Turbo too), "sd" (any other width) and "ddpm"."""
        return _FAMILIES_BY_TEXT_WIDTH.get(self.text.hidden_size, "sd") if self.text else "ddpm"

    @property
    def inpaints(self) -> bool:
        """Whether the U-Net also takes a mask, and the latent of the picture outside it."""
        return bool(self.vae) and self.unet.in_channels == 2 * self.unet.out_channels + 1

    @property
    def own_clip_skip(self) -> int:
        """2 for OpenCLIP's text encoder, of which SD 2 does not use the last layer. Otherwise 1."""
        return 2 if self.text and self.text.hidden_act == "gelu" else 1

    @property
    def scale(self) -> int:
        """Pixels along a side for each position that the U-Net sees."""
        return self.vae.scale if self.vae else 1

    @property
    def default_size(self) -> tuple[int, int]:
        """The height and width at which the model was trained, or 512 if it does not say."""
        size = self.unet.sample_size or 512 // self.scale
        height, width = (size, size) if isinstance(size, int) else size
        return height * self.scale, width * self.scale

    def text_graph(self, clip_skip: int | None = None, *, inversions: bool = False) -> Graph:
        """The text encoder, for one piece of a prompt, up to layer `clip_skip` from the end."""
        assert self.text
        fewer = (clip_skip or self.own_clip_skip) - self.own_clip_skip
        config = replace(self.text, num_hidden_layers=self.text.num_hidden_layers - fewer)
        return text_encoder(config, inversions=inversions)

    def unet_graph(self, height: int, width: int, pieces: int) -> Graph:
        """The U-Net, for a picture of this size and a prompt of this many pieces."""
        if isinstance(self.unet, convnext.ConvNextConfig):
            return convnext.convnext_unet(self.unet, height, width)
        context_rows = pieces * self.text.max_position_embeddings if self.text else 0
        return unet(self.unet, height // self.scale, width // self.scale, context_rows)

    def vae_graph(self, height: int, width: int) -> Graph:
        """The VAE's decoder, for a picture of this size."""
        assert self.vae
        size = height // self.scale, width // self.scale
        if isinstance(self.vae, VaeConfig):
            return vae_decoder(self.vae, *size)
        return taesd.taesd_decoder(self.vae, *size)

    def encoder_graph(self, height: int, width: int) -> Graph:
        """The VAE's encoder, for a picture of this size."""
        assert self.vae
        if isinstance(self.vae, VaeConfig):
            return vae_encoder(self.vae, height, width)
        return taesd.taesd_encoder(self.vae, height, width)

    def parameters(self) -> list[Parameter]:
        """Every weight that drawing from a prompt reads. They are the same at any size."""
        side = self.scale << len(self.unet.block_out_channels)
        graphs = [self.unet_graph(side, side, 1)]
        if self.text:
            graphs += [self.text_graph(), self.vae_graph(side, side)]
        return [parameter for graph in graphs for parameter in graph.parameters.values()]


def read_architecture(configs: Mapping[str, Mapping[str, Any]]) -> Architecture:
    """Check a model's configs, each alone and against the others."""
    is_convnext = configs["unet"].get("_class_name") == convnext.CLASS_NAME
    denoiser = (convnext.read_convnext_config if is_convnext else read_unet_config)(configs["unet"])
    try:
        schedule = Schedule.from_config(configs["scheduler"])
    except ValueError as error:
        raise MezzotintError(str(error)) from error

    conditional = isinstance(denoiser, ConditionalConfig)
    if conditional != ("text" in configs):
        raise MezzotintError(
            "Unsupported architecture: a UNet2DConditionModel needs a text encoder and a VAE, and "
            "a UNet2DModel takes neither. Give the folder of the whole pipeline."
        )
    if not conditional or denoiser.in_channels != 2 * denoiser.out_channels + 1:
        _require_equal("U-Net", denoiser.in_channels, "its output", denoiser.out_channels)
    if not isinstance(denoiser, ConditionalConfig):
        if denoiser.out_channels != 1:
            _require_equal("U-Net", denoiser.in_channels, "an RGB picture", 3)
        return Architecture(denoiser, schedule)

    tiny = configs["vae"].get("_class_name") == taesd.CLASS_NAME
    vae: VaeConfig | taesd.TaesdConfig
    vae = taesd.read_taesd_config(configs["vae"]) if tiny else read_vae_config(configs["vae"])
    preview = taesd.read_taesd_config(configs["taesd"]) if "taesd" in configs else None
    text = read_text_config(configs["text"])
    if isinstance(vae, taesd.TaesdConfig):
        preview = vae
    for decoder in filter(None, (vae, preview)):
        _require_equal("U-Net", denoiser.out_channels, "the VAE's latent", decoder.latent_channels)
    _require_equal("U-Net's context", denoiser.cross_attention_dim, "the text", text.hidden_size)
    return Architecture(denoiser, schedule.for_latents(), text, vae, preview)


def _require_equal(part: str, channels: int, other: str, other_channels: int) -> None:
    if channels != other_channels:
        raise MezzotintError(
            f"Unsupported architecture: the {part} takes {channels} channels, but {other} has "
            f"{other_channels}. Use an SD or DDPM model whose parts belong together."
        )
