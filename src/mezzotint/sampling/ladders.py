"""The timesteps and noise levels that a run descends through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .schedules import Schedule, Table


@dataclass(frozen=True)
class Ladder:
    """A run's noise levels, from the noisiest down."""

    timesteps: tuple[float, ...]
    sigmas: tuple[float, ...]
    """One for each timestep, then the level at which the run ends."""
    initial_scale: float
    """The standard deviation of the first latent."""


def spaced_timesteps(schedule: Schedule, steps: int, default_spacing: str) -> Table:
    """Descending timesteps, spaced as in table 2 of Lin et al. (2024). Some are fractional."""
    total = schedule.train_steps
    spacing = schedule.spacing or default_spacing
    if spacing == "leading":
        return np.arange(steps - 1, -1, -1.0) * (total // steps) + schedule.steps_offset
    if spacing == "trailing":
        # arange settles ties as diffusers does, but its rounding can add an entry, at t = -1.
        return np.arange(total, 0, -total / steps)[:steps].round() - 1
    return np.linspace(0, total - 1, steps)[::-1]


def whole_timesteps(schedule: Schedule, steps: int) -> list[int]:
    """Descending timesteps for the samplers that look their alphas up by index."""
    timesteps = [round(t) for t in spaced_timesteps(schedule, steps, "leading").tolist()]
    if timesteps[0] >= schedule.train_steps:
        raise ValueError(
            f"{steps} steps with a steps_offset of {schedule.steps_offset} would start at "
            f"timestep {timesteps[0]}, but the model's last is {schedule.train_steps - 1}. "
            "Use fewer steps."
        )
    return timesteps


def _karras(high: float, low: float, steps: int) -> Table:
    """Karras et al. (2022), equation 5, with rho = 7."""
    return np.linspace(high ** (1 / 7), low ** (1 / 7), steps, dtype=np.float64) ** 7


def _exponential(high: float, low: float, steps: int) -> Table:
    return np.geomspace(high, low, steps, dtype=np.float64)


SIGMA_CURVES: Mapping[str, Callable[[float, float, int], Table]] = {
    "karras": _karras,
    "exponential": _exponential,
}


def sigma_ladder(schedule: Schedule, steps: int) -> Ladder:
    """The ladder for the samplers that integrate over sigma."""
    trained = schedule.sigmas()
    indices = np.arange(schedule.train_steps)
    timesteps = spaced_timesteps(schedule, steps, "linspace")
    sigmas = np.interp(timesteps, indices, trained)
    if schedule.sigma_curve is not None:
        high, low = schedule.sigma_max or sigmas[0], schedule.sigma_min or sigmas[-1]
        if low > high:
            raise ValueError(
                f"The noise would rise from {high:g} to {low:g} instead of falling. "
                "Correct sigma_max and sigma_min in the scheduler config."
            )
        sigmas = SIGMA_CURVES[schedule.sigma_curve](high, low, steps)
        timesteps = np.interp(np.log(sigmas), np.log(trained), indices)
    last = 0.0 if schedule.ends_at_zero else float(trained[0])
    # diffusers counts the signal's unit variance in the first latent for this spacing alone.
    scale = np.hypot(sigmas[0], 1) if schedule.spacing == "leading" else sigmas[0]
    return Ladder(tuple(timesteps.tolist()), (*sigmas.tolist(), last), float(scale))
