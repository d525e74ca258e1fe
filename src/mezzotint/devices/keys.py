"""A design's keys, dotted as in `host.cores`, and the checking of their values."""

import json
import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from mezzotint.errors import MezzotintError


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def design_keys(design: Any) -> dict[str, Any]:
    """Every key of a design, with its value."""
    return flatten(asdict(design))


def parse_value(text: str) -> Any:
    """A value as typed on a command line: TOML, or else a bare word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return {"true": True, "false": False}.get(text.lower(), text)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """The keys of `--set key=value` flags."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise MezzotintError(f"--set {assignment} has no value. Write it as key=value.")
        overrides[key.strip()] = parse_value(text.strip())
    return overrides


def build_design(kind: type, keys: Mapping[str, Any], device: str) -> Any:
    """Make the dataclass `kind` from dotted keys. Its own checks raise ValueError."""
    allowed = _key_names(kind)
    nested: dict[str, Any] = {}
    for key, value in keys.items():
        if key not in allowed:
            options = f"Its keys are {', '.join(allowed)}." if allowed else "It has none to set."
            raise MezzotintError(f"The device {device} has no key {key!r:.80}. {options}")
        if isinstance(value, float) and not math.isfinite(value):
            raise MezzotintError(f"The device {device} cannot have {key} = {value}. Give a number.")
        *tables, name = key.split(".")
        table = nested
        for part in tables:
            table = table.setdefault(part, {})
        table[name] = value
    try:
        return TypeAdapter(kind).validate_json(json.dumps(nested, default=str), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            cause = f"lacks {key}. Add it, or start from a preset with extends"
        elif key in keys:
            cause = (
                f"cannot have {key} = {json.dumps(keys[key], default=str):.80}. {problem['msg']}"
            )
        else:
            cause = f"is impossible: {problem['msg'].removeprefix('Value error, ')}"
        raise MezzotintError(f"The device {device} {cause.rstrip('.')}.") from error


def _key_names(kind: Any, prefix: str = "") -> list[str]:
    hints = get_type_hints(kind)
    return [
        key
        for name in kind.__dataclass_fields__
        for key in (
            _key_names(hints[name], f"{prefix}{name}.")
            if is_dataclass(hints[name])
            else [f"{prefix}{name}"]
        )
    ]
