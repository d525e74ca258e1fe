"""Seeded Gaussian noise that reproduces other programs' streams, so that seeds carry over."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Words = NDArray[np.uint64]

_LOW_WORD = 0xFFFFFFFF


class Noise(Protocol):
    """A stream of standard normal values."""

    def normal(self, shape: Sequence[int]) -> Array:
        """Draw the next values of the stream, in row-major order."""
        ...


class TorchCpuNoise:
    """What `torch.randn` gives with a CPU generator, to within the rounding of log and cos."""

    _GROUP = 16

    def __init__(self, seed: int) -> None:
        # PyTorch keeps 32 bits of the seed and expands them as only NumPy's legacy class does.
        self._twister = np.random.RandomState(_checked(seed) & _LOW_WORD)
        self._spare: float | None = None

    def normal(self, shape: Sequence[int]) -> Array:
        """Draw the next values of the stream, in row-major order."""
        count = math.prod(shape)
        if count < self._GROUP:
            return np.array([self._scalar() for _ in range(count)], np.float32).reshape(shape)
        values = self._uniform(count)
        whole = count - count % self._GROUP
        values[:whole] = self._box_muller(values[:whole])
        if whole < count:
            # A ragged tail is covered by one fresh group, which overwrites some finished values.
            values[-self._GROUP :] = self._box_muller(self._uniform(self._GROUP))
        return values.reshape(shape)

    def _words(self, count: int) -> NDArray[np.uint32]:
        return self._twister.randint(0, 2**32, count, dtype=np.uint32)

    def _uniform(self, count: int) -> Array:
        return (self._words(count) & 0xFFFFFF).astype(np.float32) * np.float32(2.0**-24)

    def _box_muller(self, uniform: Array) -> Array:
        """In each group, the first half gives the radii and the second half the angles."""
        halves = uniform.reshape(-1, 2, self._GROUP // 2)
        radius = np.sqrt(-2 * np.log(1 - halves[:, 0]))
        angle = math.tau * halves[:, 1]
        pairs: Array = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
        return pairs.reshape(-1)

    def _scalar(self) -> float:
        """Small tensors use double precision, and a pair's second value outlasts the call."""
        if self._spare is not None:
            value, self._spare = self._spare, None
            return value
        turn, tail = (
            (high << 32 | low) % 2**53 / 2**53
            for high, low in self._words(4).reshape(2, 2).tolist()
        )
        radius = math.sqrt(-2 * math.log1p(-tail))
        self._spare = radius * math.sin(math.tau * turn)
        return radius * math.cos(math.tau * turn)


class PhiloxNoise:
    """The GPU noise of the A1111 web UI, which is also stable-diffusion.cpp's default."""

    def __init__(self, seed: int) -> None:
        high, low = divmod(_checked(seed), 2**32)
        self._key = (low, high)
        self._calls = 0

    def normal(self, shape: Sequence[int]) -> Array:
        """Draw the next values of the stream, in row-major order."""
        counters = np.zeros((4, math.prod(shape)), np.uint64)
        counters[0] = self._calls
        counters[2] = np.arange(counters.shape[1])
        self._calls += 1
        tail, turn = (philox(counters, self._key)[:2] + 0.5) / 2.0**32
        values: Array = (np.sqrt(-2 * np.log(tail)) * np.sin(math.tau * turn)).astype(np.float32)
        return values.reshape(shape)


def philox(counters: Words, key: tuple[int, int]) -> Words:
    """Philox4x32-10 (Salmon et al., 2011) of each column of four 32-bit words."""
    low, shift = np.uint64(_LOW_WORD), np.uint64(32)
    a, b, c, d = counters
    for round_index in range(10):
        key_0 = np.uint64((key[0] + round_index * 0x9E3779B9) & _LOW_WORD)
        key_1 = np.uint64((key[1] + round_index * 0xBB67AE85) & _LOW_WORD)
        p, q = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (q >> shift) ^ b ^ key_0, q & low, (p >> shift) ^ d ^ key_1, p & low
    return np.stack([a, b, c, d])


def _checked(seed: int) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
        raise ValueError(
            f"The seed {seed!r} is not usable. Give a whole number from 0 to {2**64 - 1}."
        )
    return int(seed)


RNGS: Mapping[str, Callable[[int], Noise]] = {"cpu": TorchCpuNoise, "cuda": PhiloxNoise}
