"""Quantizing, dequantizing and reordering tensors, in the C++ core."""

import math

import numpy as np
from numpy.typing import NDArray

from mezzotint import _core
from mezzotint.blocks.dtypes import F16, F32, NARROW_TYPES, Q3_K, Q8_0, DType, Encoded

# Each of these stores a value or a scale in half precision, which ends at 65504.
_LARGEST = {F16: 65504.0, Q8_0: 65504.0 * 127, Q3_K: 65504.0 * 32}
_LARGEST |= dict.fromkeys(NARROW_TYPES.values(), 65504.0)


def recode(
    engine: _core.Engine, tensor: Encoded, dtype: DType, *, channels_to_last: bool = False
) -> Encoded:
    """Copy a tensor into another type, and if asked, move its second axis to the end.

    Raises FloatingPointError for a NaN or an infinity, and OverflowError for a value too large
    for `dtype`.
    """
    shape, taps = tensor.shape, 1
    if channels_to_last:
        shape, taps = (shape[0], *shape[2:], shape[1]), math.prod(shape[2:])
    rows = math.prod(shape[:-1]) // taps
    data = np.empty(dtype.size_bytes(shape), np.uint8)
    largest = engine.recode(
        tensor.data, tensor.dtype.ggml_id, data, dtype.ggml_id, rows, shape[-1], taps
    )
    if not math.isfinite(largest):
        raise FloatingPointError("holds a NaN or an infinity")
    if largest > _LARGEST.get(dtype, math.inf):
        raise OverflowError(f"holds a value of {largest:g}, too large for {dtype.name}")
    return Encoded(dtype, shape, data)


def as_floats(tensor: Encoded) -> NDArray[np.float32]:
    """View an f32 tensor's bytes as an array."""
    assert tensor.dtype == F32
    return tensor.data.view(np.float32).reshape(tensor.shape)
