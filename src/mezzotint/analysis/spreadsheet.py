"""CSV cells in which text stays text."""

import json
from typing import Any

# A spreadsheet takes a cell that starts with one of these for a formula. The apostrophe that
# guards them is guarded too, so that reading undoes writing.
_GUARDED = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def to_cell(value: Any) -> str:
    """Numbers, flags and tables as JSON, None as nothing, and text as it is, but guarded."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value, default=str)
    text = value.encode(errors="replace").decode()  # a command line's stray bytes have no UTF-8
    return f"'{text}" if text.startswith(_GUARDED) else text


def from_cell(cell: str) -> Any:
    """What `to_cell` was given, unless that was text which reads as JSON."""
    if cell.startswith("'"):
        return cell[1:]
    try:
        return json.loads(cell) if cell else None
    except (ValueError, RecursionError):
        return cell
