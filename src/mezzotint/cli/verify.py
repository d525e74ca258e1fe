"""`mezzotint verify`."""

import json
from dataclasses import asdict
from importlib import import_module
from typing import Annotated

import typer

from mezzotint.backends.modelled import Check
from mezzotint.cli import options
from mezzotint.devices.keys import parse_overrides
from mezzotint.devices.registry import find_device
from mezzotint.errors import MezzotintError

# Each module has `verify(device, model) -> list[Check]`.
_VERIFIERS = {
    "imax": "mezzotint.analysis.imax.verify",
    "zynq": "mezzotint.analysis.zynq.verify",
    "zynq.stream": "mezzotint.analysis.zynq.stream_verify",
}


def verify(
    device: options.Device,
    sets: options.Sets = None,
    model: Annotated[
        str | None, typer.Option("--model", "-m", help="Also simulate one pass of this model.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Hold an accelerator's fast model to its detailed one. Exits with 1 on any mismatch."""
    found = find_device(device, parse_overrides(sets or []))
    if found.kind not in _VERIFIERS:
        raise MezzotintError(f"{found.name} has no accelerator to verify. Choose IMAX3 or Zynq.")
    checks: list[Check] = import_module(_VERIFIERS[found.kind]).verify(found, model)
    if as_json:
        rows = [{k: v for k, v in asdict(check).items() if v is not None} for check in checks]
        print(json.dumps(rows, indent=1))
    else:
        width = max(len(check.check) for check in checks)
        print(f"{'':<{width}}{'cases':>9}{'mismatches':>12}{'cycle error':>13}")
        for check in checks:
            error = "" if check.cycle_error is None else f"{check.cycle_error:.2%}"
            print(f"{check.check:<{width}}{check.cases:>9,}{check.mismatches:>12,}{error:>13}")
    if any(check.mismatches for check in checks):
        raise typer.Exit(1)
