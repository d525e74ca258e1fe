"""Samplers whose latent is `clean + sigma * noise`, as in Karras et al. (2022)."""

import math
from collections.abc import Iterator
from dataclasses import replace

from .ladders import Ladder, sigma_ladder
from .noise import Array
from .runs import Run


def euler(run: Run) -> Iterator[Array]:
    """Euler's method on the probability flow."""
    return _descend(run, sigma_ladder(run.schedule, run.steps))


def euler_ancestral(run: Run) -> Iterator[Array]:
    """Euler's method, overshooting each level and making up the difference with fresh noise."""
    # diffusers' ancestral class has neither setting.
    plain = replace(run.schedule, sigma_curve=None, ends_at_zero=True)
    return _descend(run, sigma_ladder(plain, run.steps))


def euler_step(run: Run, x: Array, output: Array, sigma: float, target: float) -> Array:
    """Take `x` from the level `sigma` to `target`, given the network's output for it."""
    slope = output
    if run.schedule.prediction == "v":
        slope = output / math.hypot(sigma, 1) + x * (sigma / (sigma**2 + 1))
    if run.eta == 0:
        return x + slope * (target - sigma)
    fresh = target * min(1.0, run.eta * math.sqrt(max(0.0, 1 - (target / sigma) ** 2)))
    kept = math.sqrt(target**2 - fresh**2)
    stepped: Array = x + slope * (kept - sigma) + run.draw() * fresh
    return stepped


def _descend(run: Run, ladder: Ladder) -> Iterator[Array]:
    x = run.draw() * ladder.initial_scale
    for i, timestep in enumerate(ladder.timesteps):
        sigma, target = ladder.sigmas[i : i + 2]
        output = run.predict(x / math.hypot(sigma, 1), timestep)
        x = euler_step(run, x, output, sigma, target)
        yield x
