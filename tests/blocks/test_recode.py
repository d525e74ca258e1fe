import gguf
import ml_dtypes
import numpy as np
import pytest
from graph_runs import INSTRUCTION_SETS, encoded

from mezzotint import _core
from mezzotint.backends.reference.blocks import decode
from mezzotint.blocks.dtypes import (
    BF16,
    F16,
    F32,
    NARROW_TYPES,
    Q3_K,
    Q8_0,
    Q8_K,
    STORED_TYPES,
    Encoded,
)
from mezzotint.blocks.recode import as_floats, recode

pytestmark = pytest.mark.parametrize("isa", INSTRUCTION_SETS)
Kind = gguf.GGMLQuantizationType


def varied_rows():
    """Rows of many magnitudes, with zeros, ties and an outlier."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40, 512)) * np.logspace(-9, 4, 40)[:, None]
    x[0] = 0
    x[1] = np.tile([127, *np.arange(31) - 15.5], 16)
    x[30, 7] = 30_000
    return x.astype(np.float32)


def test_ids_and_block_sizes_are_ggmls(isa):
    for dtype in (*STORED_TYPES.values(), Q8_K):
        kind = Kind[dtype.name.upper()]
        assert (dtype.block_length, dtype.block_bytes) == gguf.GGML_QUANT_SIZES[kind]
        assert encoded(np.ones((1, 256)), dtype, isa).data.size == dtype.size_bytes((256,))
        assert dtype.ggml_id == kind


@pytest.mark.parametrize("dtype", [F16, BF16, Q8_0], ids=lambda dtype: dtype.name)
def test_bytes_equal_those_of_the_gguf_package(isa, dtype):
    x = varied_rows()
    assert encoded(x, dtype, isa).data.tobytes() == gguf.quantize(x, Kind(dtype.ggml_id)).tobytes()


@pytest.mark.parametrize("dtype", [Q8_0, Q3_K], ids=lambda dtype: dtype.name)
def test_any_block_decodes_as_the_gguf_package_decodes_it(isa, dtype):
    blocks = np.random.default_rng(0).integers(0, 256, (300, dtype.block_bytes), np.uint8)
    blocks[0] = 0  # for Q3_K, every product is -32 * -4
    scale_at = 0 if dtype == Q8_0 else -2
    blocks[:, scale_at + 1] = blocks[:, scale_at + 1] & 0xBF | 1  # a finite half, and not zero
    tensor = Encoded(dtype, (300, dtype.block_length), blocks.ravel())
    expected = gguf.dequantize(blocks, Kind(dtype.ggml_id))
    np.testing.assert_array_equal(as_floats(recode(_core.Engine(isa, 2), tensor, F32)), expected)
    np.testing.assert_array_equal(decode(tensor), expected)


@pytest.mark.parametrize(("dtype", "native"), [(F16, np.float16), (BF16, ml_dtypes.bfloat16)])
def test_every_finite_16_bit_float_widens_and_narrows_exactly(isa, dtype, native):
    values = np.arange(2**16, dtype=np.uint16).view(native)
    with np.errstate(invalid="ignore"):
        values = values[np.isfinite(values)]
    tensor = Encoded(dtype, values.shape, values.view(np.uint8))
    wide = as_floats(recode(_core.Engine(isa, 1), tensor, F32))
    np.testing.assert_array_equal(wide, values.astype(np.float32))
    np.testing.assert_array_equal(encoded(wide, dtype, isa).data, tensor.data)


def test_q3_k_is_near_the_best_that_eight_even_levels_allow(isa):
    # The best uniform 8-level quantizer of a normal variable has an RMS error of 0.1935 (Max,
    # 1960). A step for each 16 values must beat that one step for all.
    x = np.random.default_rng(0).standard_normal((64, 1024), np.float32)
    back = gguf.dequantize(encoded(x, Q3_K, isa).data, Kind.Q3_K).reshape(x.shape)
    assert np.sqrt(np.mean((back - x) ** 2)) < 0.155


@pytest.mark.parametrize(("dtype", "bound"), [(Q8_0, 0.002), (Q3_K, 0.004)])
def test_round_trips_meet_llama_cpps_bounds(isa, dtype, bound):
    x = (0.1 + 2 * np.cos(np.arange(4096)))[None]
    assert np.linalg.norm(decode(encoded(x, dtype, isa)) - x) / x.size < bound


def test_q3_k_bytes_do_not_depend_on_the_instruction_set(isa):
    x = varied_rows()
    np.testing.assert_array_equal(encoded(x, Q3_K, isa).data, encoded(x, Q3_K, "scalar").data)


def test_q8_k_puts_the_peak_at_minus_127_and_sums_its_groups(isa):
    x = np.arange(256) - 1.0  # the peak is 254, so the scale is -2, and odd values are ties
    layout = np.dtype([("scale", "<f4"), ("quants", "i1", 256), ("sums", "<i2", 16)])
    (block,) = encoded(x[None], Q8_K, isa).data.view(layout)
    assert block["scale"] == -2
    np.testing.assert_array_equal(block["quants"], np.rint(x / -2))
    np.testing.assert_array_equal(block["sums"], np.rint(x / -2).reshape(16, 16).sum(axis=1))


def test_a_convolution_is_reordered_to_channels_last(isa):
    x = np.random.default_rng(0).standard_normal((5, 32, 3, 2), np.float32)
    moved = recode(_core.Engine(isa, 2), encoded(x), F32, channels_to_last=True)
    np.testing.assert_array_equal(as_floats(moved), x.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (np.nan, Q8_0, FloatingPointError),
        (-np.inf, F32, FloatingPointError),
        (7e4, F16, OverflowError),
        (1e7, Q8_0, OverflowError),
        (3e6, Q3_K, OverflowError),
    ],
)
def test_a_value_that_the_type_cannot_hold_is_refused(isa, value, dtype, error):
    x = np.ones((300, 256))
    x[200, 100] = value
    with pytest.raises(error):
        encoded(x, dtype, isa)


@pytest.mark.parametrize("name", NARROW_TYPES)
def test_any_narrow_block_decodes_as_the_gguf_package_decodes_it(isa, name):
    dtype = NARROW_TYPES[name]
    blocks = np.random.default_rng(0).integers(0, 256, (600, dtype.block_bytes), np.uint8)
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(blocks, Kind(dtype.ggml_id))
    finite = np.isfinite(expected).all(axis=1)
    tensor = Encoded(dtype, expected[finite].shape, blocks[finite].ravel())
    values = as_floats(recode(_core.Engine(isa, 2), tensor, F32))
    np.testing.assert_array_equal(values, expected[finite])


@pytest.mark.parametrize("name", ["q4_0", "q4_1", "q5_0", "q5_1"])
def test_narrow_blocks_of_32_equal_those_of_the_gguf_package(isa, name):
    x, dtype = varied_rows()[1:], NARROW_TYPES[name]
    assert encoded(x, dtype, isa).data.tobytes() == gguf.quantize(x, Kind(dtype.ggml_id)).tobytes()


# A uniform quantizer of b bits over the +-2 sigma of a small group errs by 4 / 2^b / sqrt(12).
@pytest.mark.parametrize(("name", "bits"), [("q2_K", 2), ("q4_K", 4), ("q5_K", 5), ("q6_K", 6)])
def test_narrow_k_blocks_err_about_as_their_bits_allow(isa, name, bits):
    x, dtype = np.random.default_rng(0).standard_normal((64, 256), np.float32), NARROW_TYPES[name]
    blocks = encoded(x, dtype, isa).data.reshape(64, -1)
    error = gguf.dequantize(blocks, Kind(dtype.ggml_id)) - x
    assert error.std() < 1.1 * 4 / 2**bits / 12**0.5
