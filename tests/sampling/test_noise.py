import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from mezzotint.sampling.noise import RNGS, philox


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ([0] * 4, (0, 0), [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, (2**32 - 1,) * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            (0xA4093822, 0x299F31D0),
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_random123s_known_answers(counter, key, expected):
    assert philox(np.array(counter, np.uint64)[:, None], key)[:, 0].tolist() == expected


def test_cuda_noise_is_what_a1111_publishes():
    expected = [
        [-0.92466259, -0.42534415, -2.6438457, 0.14518388],
        [-0.12086647, -0.57972564, -0.62285122, -0.32838709],
        [-1.07454231, -0.36314407, -1.67105067, 2.26550497],
    ]
    values = RNGS["cuda"](0).normal((3, 4))
    assert values.dtype == np.float32
    assert_allclose(values, expected, atol=2e-6)


def test_cuda_noise_moves_on_with_each_call():
    noise = RNGS["cuda"](42)
    assert_allclose(noise.normal((4,)), [0.194019, 2.161374, -0.172051, 0.849060], atol=2e-6)
    assert_allclose(noise.normal((4,)), [0.139137, -0.108217, -0.717422, 0.756649], atol=2e-6)


def test_cuda_noise_uses_the_high_word_of_the_seed():
    assert not np.allclose(RNGS["cuda"](2**32).normal((8,)), RNGS["cuda"](0).normal((8,)))


def test_cpu_noise_is_what_diffusers_publishes():
    corner = RNGS["cpu"](0).normal((32, 32, 32))[-1, -2:, -2:]
    assert_allclose(corner, [[-0.2173, -1.2079], [0.2952, 1.1254]], atol=1e-4)


@pytest.mark.parametrize("seed", [0, 42, 2**32 + 5, 2**64 - 1])
def test_cpu_noise_follows_torch_through_calls_of_every_size(seed):
    noise, generator = RNGS["cpu"](seed), torch.Generator().manual_seed(seed)
    for shape in [(1, 4, 64, 64), (1, 4, 65, 63), (), *((n,) for n in range(40)), (3,), (1,)]:
        values = noise.normal(shape)
        assert (values.dtype, values.shape) == (np.float32, shape)
        assert_allclose(values, torch.randn(shape, generator=generator).numpy(), atol=1e-5)


@pytest.mark.parametrize("name", RNGS)
@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, "7", None])
def test_a_seed_outside_64_bits_is_refused(name, seed):
    with pytest.raises(ValueError, match="from 0 to 18446744073709551615"):
        RNGS[name](seed)
