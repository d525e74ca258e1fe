"""What a caller hears after each sampling step."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from mezzotint.errors import MezzotintError
from mezzotint.graph.graph import Graph
from mezzotint.models.taesd import taesd_decoder
from mezzotint.pipeline.architecture import Architecture
from mezzotint.pipeline.latents import Autoencoder

PREVIEWS = ("proj", "tae", "vae")


@dataclass(frozen=True)
class Step:
    """Step `number` of `count`, from 1, of the batch's `image`, from 0, has ended.

    `preview` shows the picture that the network now expects, if previews were asked for and one is
    due.
    """

    image: int
    number: int
    count: int
    preview: Image.Image | None


@dataclass(frozen=True)
class Watcher:
    """A callback, which cancels by returning False, and the previews that it wants."""

    on_step: Callable[[Step], object]
    preview: str | None = None
    interval: int = 1

    def __post_init__(self) -> None:
        if self.preview not in (None, *PREVIEWS):
            raise MezzotintError(
                f"There is no preview {self.preview!r}. Choose from {', '.join(PREVIEWS)}."
            )
        if not isinstance(self.interval, int) or self.interval < 1:
            raise MezzotintError(
                f"The preview interval cannot be {self.interval!r}. Give 1 or more steps."
            )

    def decoder(self, architecture: Architecture) -> Autoencoder | None:
        """The autoencoder that previews need, if they need one."""
        if self.preview == "tae" and architecture.vae and not architecture.preview:
            raise MezzotintError("Previews from tae need TAESD. Give its file with --taesd.")
        return {"tae": architecture.preview, "vae": architecture.vae}.get(self.preview or "")

    def graph(self, architecture: Architecture, height: int, width: int) -> Graph | None:
        """That autoencoder's decoder, for a picture of this size."""
        if self.decoder(architecture) is None:
            return None
        if self.preview == "tae" and architecture.preview:
            scale = architecture.scale
            return taesd_decoder(architecture.preview, height // scale, width // scale)
        return architecture.vae_graph(height, width)
