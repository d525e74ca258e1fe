"""A Timeline: where a job's time went. Reports read nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, get_args

# From the strongest to the weakest: a clock here, cycles of a detailed model, a formula.
Basis = Literal["measured", "simulated", "modelled"]


# Not frozen, which would make it five times as slow to build: a sweep builds millions.
@dataclass
class Span:
    """A resource's time on one piece of work. `count` repeats of the work are one span."""

    stage: str
    name: str
    operations: tuple[str, ...]
    phase: str
    resource: str
    start_seconds: float
    seconds: float
    count: int
    moved_bytes: int
    multiply_adds: int
    basis: Basis
    reason: str = ""  # why the work stays on the host, on a device that has an accelerator
    units: int = 1  # how many of the resource share the work side by side, such as 4 lanes
    joules: float | None = None  # its part of the job's energy, where that is known

    @property
    def on_host(self) -> bool:
        """The host's resources are "host", or "host 0" and so on. Any other is an accelerator's."""
        return self.resource.startswith("host")


Timeline = tuple[Span, ...]


def elapsed_seconds(spans: Iterable[Span]) -> float:
    """The time during which any of these spans is under way."""
    total = reached = 0.0
    # A sweep passes every span through here four times, so the loop calls nothing.
    for span in sorted(spans, key=attrgetter("start_seconds")):
        start = span.start_seconds
        if (end := start + span.seconds) > reached:
            total += end - (start if start > reached else reached)
            reached = end
    return total


def weakest_basis(spans: Iterable[Span]) -> Basis:
    """The basis of any figure that draws on all these spans."""
    return max({span.basis for span in spans}, key=get_args(Basis).index)
