"""The account of one job: what ran, where, and for how long."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from mezzotint.formats.atomic import atomic_write
from mezzotint.plan.timeline import Timeline, elapsed_seconds, weakest_basis

REPORT_VERSION = 1
STAGES = ("text", "unet", "vae")


@dataclass(frozen=True)
class Report:
    """Its figures all come from its spans. docs/reports.md describes each field."""

    model: str
    device: str
    recipe: str
    settings: dict[str, Any]
    machine: dict[str, Any]
    load_seconds: float
    spans: Timeline = field(repr=False)

    @property
    def basis(self) -> str:
        """How the times are known: "measured", "simulated" or "modelled"."""
        return weakest_basis(self.spans)

    @property
    def seconds(self) -> float:
        """The time of the job, without loading."""
        return elapsed_seconds(self.spans)

    @property
    def stages(self) -> dict[str, float]:
        """Seconds for "text", "unet" and "vae". A stage that the model lacks has 0."""
        return {s: elapsed_seconds(span for span in self.spans if span.stage == s) for s in STAGES}

    def to_dict(self) -> dict[str, Any]:
        """The report as `save` writes it."""
        figures = {"basis": self.basis, "seconds": self.seconds, "stages": self.stages}
        return {"version": REPORT_VERSION, **figures, **asdict(self)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as JSON, atomically."""
        with atomic_write(path) as temporary:
            temporary.write_text(json.dumps(self.to_dict(), indent=1) + "\n")
