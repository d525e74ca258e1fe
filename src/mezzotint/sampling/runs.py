"""What a sampler is given."""

from collections.abc import Callable
from dataclasses import dataclass

from .noise import Array
from .schedules import Schedule

Predict = Callable[[Array, float], Array]
"""The network's raw output for an input that is already scaled, at a timestep."""


@dataclass(frozen=True)
class Run:
    """One image's sampling.

    Samplers multiply arrays only by Python floats: a NumPy float64 would widen the result
    under NumPy 2 but not under NumPy 1.
    """

    predict: Predict
    draw: Callable[[], Array]
    """The next standard normal array, in the latent's shape."""
    schedule: Schedule
    steps: int
    eta: float
