"""`mezzotint reproduce`."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mezzotint.analysis.rows import Row
from mezzotint.cli import options
from mezzotint.errors import MezzotintError

# Each module has `rows() -> list[Row]` and `write_plots(folder) -> list[Path]`.
_PAPERS = {
    "imax3": "mezzotint.analysis.imax.reproduce",
    "zynq": "mezzotint.analysis.zynq.reproduce",
}


def reproduce(
    paper: Annotated[str, Argument(help=" or ".join(_PAPERS))],
    plots: Annotated[Path | None, Option(help="Also draw the figures into this folder.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show a paper's figures beside our model's."""
    if paper not in _PAPERS:
        raise MezzotintError(f"There is no paper {paper!r}. Choose from {', '.join(_PAPERS)}.")
    module = import_module(_PAPERS[paper])
    if plots is not None:
        for path in module.write_plots(plots):
            print(f"wrote {path}", file=sys.stderr)
    rows: list[Row] = module.rows()
    if as_json:
        print(json.dumps([row.to_dict() for row in rows], indent=1))
        return
    width = max(len(row.name) for row in rows)
    print(f"{'':<{width}}{'paper':>12}{'ours':>11}{'error':>9}  {'role':<10}unit")
    for row in rows:
        print(f"{row.name:<{width}}{_figures(row)}  {row.role:<10}{row.unit}".rstrip())
        if row.claim:
            print(f"    {'holds' if row.holds else 'DOES NOT HOLD'}: {row.claim}")
        if row.note:
            print(f"    {row.note}")
    print("\nOurs are modelled. Only predicted rows are evidence. * is derived from the paper.")


def _figures(row: Row) -> str:
    paper, ours = ("" if value is None else f"{value:,.5g}" for value in (row.paper, row.ours))
    error = f"{row.ours / row.paper - 1:+.1%}" if row.paper and row.ours is not None else ""
    return f"{paper:>11}{'*' if row.derived else ' '}{ours:>11}{error:>9}"
