"""A paper's figure beside ours."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Row:
    """One line of `reproduce`. Only a predicted row is evidence.

    An input is taken from the paper, and a fitted row was used to set a parameter. Where the paper
    gives only a trend, `paper` is None and the row has a claim, which holds for us or does not.
    """

    name: str
    paper: float | None
    ours: float | None
    unit: str
    role: Literal["input", "fitted", "predicted"]
    derived: bool = False  # we computed `paper` from the paper's figures
    claim: str | None = None
    holds: bool | None = None
    note: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The row as `reproduce --json` prints it."""
        row = {key: getattr(self, key) for key in ("name", "paper", "ours", "unit", "role")}
        row |= {"derived": True} if self.derived else {}
        row |= {"claim": self.claim, "holds": self.holds} if self.claim else {}
        return row | ({"note": self.note} if self.note else {})
