"""The choices of method that a lowering makes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """By default every product is direct, and rounds exactly as the reference backend does."""

    # Winograd's method takes 3x3 convolutions with at least this many output pixels. Below some
    # size, transforming the weights costs more than it saves. None keeps them all direct.
    winograd_pixels: int | None = None
    winograd_pixels_quantized: int | None = None
    # With quantized weights, Winograd's method and attention multiply 16-bit integers.
    pairs: bool = False
    direct_pairs: bool = False  # and so do direct products, which gains unless bytes are multiplied
    # With quantized weights, tensors of at least this many values are stored in bf16.
    narrow_values: int | None = None

    # These fit the work to the caches, and never change a value.
    band_bytes: int = 8 << 20  # the input that a direct convolution prepares at a time
    chunk_bytes: int = 24 << 20  # the weights that Winograd's method transforms at a time
    patch_tiles: int = 24  # doubled for wide layers, whose weights come from further away


def tuning_for(instruction_set: str) -> Tuning:
    """The fastest methods whose rounding is well below that of the weights' own type."""
    has_byte_products = instruction_set.endswith(("_vnni", "_dot"))
    return Tuning(
        winograd_pixels=16 * 16,
        winograd_pixels_quantized=32 * 32 if has_byte_products else 16 * 16,
        pairs=instruction_set.startswith("avx"),
        direct_pairs=instruction_set.startswith("avx") and not has_byte_products,
        narrow_values=4 << 20,
    )
