"""What a user asks for: checked, and with the model's defaults filled in."""

import logging
import math
import numbers
import secrets
from dataclasses import dataclass, replace
from typing import Any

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

    def schedule(self, architecture: Architecture) -> Schedule:
        """The model's schedule, with the prediction type that was asked for."""
        return replace(architecture.schedule, prediction=self.prediction)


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

    for key in ("width", "height"):
        asked[key] = _side(key, asked[key], math.lcm(8, architecture.scale))
    asked["steps"] = _whole("number of steps", asked["steps"], 1, architecture.schedule.train_steps)
    asked["batch_count"] = _whole("batch count", asked["batch_count"], 1, MAX_BATCH_COUNT)
    seed = _whole("seed", asked["seed"], -MAX_SEED, MAX_SEED)
    asked["seed"] = secrets.randbits(31) if seed < 0 else seed
    asked["cfg_scale"] = _finite("CFG scale", asked["cfg_scale"])
    asked["eta"] = None if asked["eta"] is None else _finite("eta", asked["eta"])
    for key, options in (("rng", tuple(RNGS)), ("prediction", ("eps", "v"))):
        if asked[key] not in options:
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
