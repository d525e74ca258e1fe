"""stable-diffusion.cpp's choice of which tensors to quantize."""

from dataclasses import dataclass

from mezzotint.blocks.dtypes import F16, WEIGHT_TYPES, DType
from mezzotint.weights.recipes import Recipe, find_recipe


@dataclass(frozen=True)
class _SdcppRecipe(Recipe):
    def choose(self, name: str, shape: tuple[int, ...]) -> DType:
        # Its convolutions have the kernel's width as their last axis, which no block divides.
        return F16 if len(shape) == 4 else super().choose(name, shape)


def find_sdcpp_recipe(name: str) -> Recipe:
    """Only linear layers take the type, with no fallback where its blocks do not divide a row."""
    dtype = WEIGHT_TYPES[find_recipe(name).name]
    return _SdcppRecipe(
        f"{dtype.name} (sdcpp)", ((r"^vae\.|embedding", F16), ("", dtype), ("", F16))
    )
