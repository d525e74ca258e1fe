"""What a user asks for: checked, and with the model's defaults filled in."""

import logging
import math
import numbers
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mezzotint.errors import MezzotintError
from mezzotint.pipeline.architecture import Architecture
from mezzotint.sampling import samplers
from mezzotint.sampling.noise import RNGS
from mezzotint.sampling.schedules import Schedule

MAX_SIDE = 16_384
MAX_BATCH_COUNT = 100_000
MAX_PROMPT_CHARACTERS = 100_000
MAX_SEED = 2**63 - 1

_log = logging.getLogger("mezzotint")


@dataclass(frozen=True)
class Settings:
    """The arguments of `Model.generate` that decide the pictures, with none left open."""

    prompt: str
    negative_prompt: str
    width: int
    height: int
    steps: int
    cfg_scale: float
    seed: int
    batch_count: int
    sampling_method: str
    eta: float | None
    rng: str
    prediction: str
    scheduler: str | None = None
    sigmas: tuple[float, ...] | None = None
    sampler_rng: str | None = None
    clip_skip: int | None = None
    strength: float | None = None  # None without a picture to start from

    @property
    def follows_sdcpp(self) -> bool:
        """Whether the details on which they differ go as in stable-diffusion.cpp, or diffusers."""
        return self.scheduler is not None or self.sigmas is not None

    @property
    def steps_taken(self) -> int:
        """A run from a picture takes only the last of its steps, and always at least one."""
        if self.strength is None:
            return self.steps
        if self.follows_sdcpp:
            return min(self.steps, int(np.float32(self.steps) * np.float32(self.strength)) + 1)
        return max(1, int(self.steps * self.strength))

    def schedule(self, architecture: Architecture) -> Schedule:
        """The model's schedule, with the prediction type and the levels that were asked for."""
        chosen = self.sigmas or self.scheduler
        return replace(architecture.schedule, prediction=self.prediction, chosen=chosen)


def default_settings() -> dict[str, Any]:
    """What `resolve_settings` takes for a request that names nothing."""
    own = dict.fromkeys(("width", "height", "sampling_method", "eta", "prediction"))
    plain = {"prompt": "", "negative_prompt": "", "seed": 42, "batch_count": 1, "rng": "cuda"}
    return own | plain | {"steps": 20, "cfg_scale": 7.0}


def resolve_settings(architecture: Architecture, **asked: Any) -> Settings:
    """Settle the fields of Settings. None takes the model's own value, where it has one."""
    height, width = architecture.default_size
    own = {"height": height, "width": width, "prediction": architecture.schedule.prediction}
    asked |= {key: value for key, value in own.items() if asked[key] is None}
    if asked["sampling_method"] is None:
        asked["sampling_method"] = _own_sampler(architecture.schedule)

    asked |= _levels(architecture.schedule, asked) | _conditioning(architecture, asked)
    for key in ("width", "height"):
        # A model's own size is always allowed, and MNIST's is 28.
        is_own = isinstance(asked[key], numbers.Integral) and asked[key] == own[key]
        asked[key] = _side(key, asked[key], 1 if is_own else math.lcm(8, architecture.scale))
    asked["steps"] = _whole("number of steps", asked["steps"], 1, architecture.schedule.train_steps)
    asked["batch_count"] = _whole("batch count", asked["batch_count"], 1, MAX_BATCH_COUNT)
    seed = _whole("seed", asked["seed"], -MAX_SEED, MAX_SEED)
    asked["seed"] = secrets.randbits(31) if seed < 0 else seed
    asked["cfg_scale"] = _finite("CFG scale", asked["cfg_scale"])
    asked["eta"] = None if asked["eta"] is None else _finite("eta", asked["eta"])
    for key, options in (("rng", RNGS), ("sampler_rng", RNGS), ("prediction", ("eps", "v"))):
        if asked.get(key) not in tuple(options) and (key != "sampler_rng" or asked.get(key)):
            raise MezzotintError(
                f"There is no {key} {asked[key]!r}. Choose from {', '.join(options)}."
            )
    for key in ("prompt", "negative_prompt"):
        _check_prompt(asked[key])

    settings = Settings(**asked)
    try:
        samplers.check(
            settings.schedule(architecture), settings.sampling_method, settings.steps, settings.eta
        )
    except ValueError as error:
        raise MezzotintError(str(error)) from error
    if architecture.text:
        return settings
    if settings.prompt or settings.negative_prompt:
        _log.warning("This model is unconditional, so the prompt has no effect.")
    return replace(settings, prompt="", negative_prompt="", cfg_scale=1.0)


def _levels(schedule: Schedule, asked: dict[str, Any]) -> dict[str, Any]:
    """The scheduler, or the sigmas with the steps that they imply."""
    sigmas, scheduler = asked.get("sigmas"), asked.get("scheduler")
    if sigmas is not None:
        listed = sigmas if isinstance(sigmas, Iterable) else [sigmas]
        levels = tuple(_finite("sigma", sigma) for sigma in listed)
        if len(levels) < 2:
            raise MezzotintError("A step needs a sigma at each end. Give at least two.")
        return {"sigmas": levels, "steps": len(levels) - 1, "scheduler": None}
    sampler = samplers.SAMPLERS.get(asked["sampling_method"])
    if scheduler is None and schedule.assumed and sampler:
        scheduler = sampler.scheduler
    return {"scheduler": None if scheduler is None else str(scheduler)}


def _conditioning(architecture: Architecture, asked: dict[str, Any]) -> dict[str, Any]:
    strength, clip_skip = asked.get("strength"), asked.get("clip_skip")
    if strength is not None and not 0 <= (strength := _finite("strength", strength)) <= 1:
        raise MezzotintError(f"The strength cannot be {strength:g}. Give a number from 0 to 1.")
    # stable-diffusion.cpp takes 0 or less for the model's own.
    unset = clip_skip is None or (isinstance(clip_skip, numbers.Integral) and int(clip_skip) <= 0)
    if unset or not architecture.text:
        return {"strength": strength, "clip_skip": None}
    most = architecture.text.num_hidden_layers + architecture.own_clip_skip - 1
    return {"strength": strength, "clip_skip": _whole("clip skip", clip_skip, 1, most)}


def _own_sampler(schedule: Schedule) -> str:
    if schedule.sampler is None:
        _log.warning("mezzotint lacks the model's %s, and uses euler.", schedule.class_name)
    return schedule.sampler or "euler"


def _whole(what: str, value: Any, low: int, high: int) -> int:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise MezzotintError(
            f"The {what} cannot be {value!r}. Give a whole number from {low:,} to {high:,}."
        )
    return int(value)


def _finite(what: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise MezzotintError(f"The {what} cannot be {value!r}. Give a finite number.")
    return float(value)


def _side(what: str, value: Any, multiple: int) -> int:
    side = _whole(what, value, multiple, MAX_SIDE)
    if extra := side % multiple:
        raise MezzotintError(
            f"The {what}, {side}, is not a multiple of {multiple}. "
            f"Use {side - extra} or {side - extra + multiple}."
        )
    return side


def _check_prompt(prompt: Any) -> None:
    if not isinstance(prompt, str):
        raise MezzotintError(f"A prompt cannot be a {type(prompt).__name__}. Give one string.")
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise MezzotintError(
            f"The prompt has {len(prompt):,} characters. Cut it to {MAX_PROMPT_CHARACTERS:,}."
        )
