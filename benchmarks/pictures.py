"""Judge the pictures that the engines draw."""

import math

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

MIN_DEVIATION_LEVELS = 2.0
MAX_SATURATED_SHARE = 0.5


def to_pixels(picture: NDArray[np.floating]) -> Pixels:
    """Round values from 0 to 1 to 8 bits as diffusers does, refusing any that are not finite."""
    if not np.isfinite(picture).all():
        raise ValueError("the picture is not finite")
    return (picture.clip(0, 1) * 255).round().astype(np.uint8)


def check_picture(pixels: Pixels, size: int) -> None:
    """Raise ValueError if the picture has the wrong shape, or is flat or saturated.

    An engine that returns only 8-bit pictures shows a NaN as a flat one.
    """
    if pixels.shape != (size, size, 3):
        raise ValueError(f"the picture's shape is {pixels.shape}, not {(size, size, 3)}")
    if pixels.std(axis=(0, 1)).min() < MIN_DEVIATION_LEVELS:
        raise ValueError("the picture is flat")
    if np.isin(pixels, (0, 255)).mean() > MAX_SATURATED_SHARE:
        raise ValueError("the picture is saturated")


def psnr_db(pixels: Pixels, reference: Pixels) -> float:
    """Peak signal-to-noise ratio of two 8-bit pictures: infinite if they are equal."""
    error = np.square(pixels.astype(np.float64) - reference).mean()
    return 10 * math.log10(255**2 / error) if error else math.inf
