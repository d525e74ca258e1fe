"""The scheduler: it places a modelled device's work in time, under the limits of what is shared.

Work comes in rounds, and each begins when the last has ended. A round is some streams that run side
by side, and a stream is activities that run in turn. An activity stands for many short repeats,
which interleave finely with those of other streams. So a round lasts as long as its longest stream,
or as long as its busiest shared resource needs, whichever is more. Queueing at a resource that is
not saturated is left out.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from mezzotint.plan.plan import Step, View
from mezzotint.plan.timeline import Span, Timeline

WAIT = "WAIT"


@dataclass(frozen=True)
class Activity:
    """One phase of some work, with nothing in its way.

    `seconds` is the time of the slowest of its `units`. All else is summed over them.
    """

    phase: str
    resource: str
    seconds: float
    count: int = 1
    moved_bytes: int = 0
    multiply_adds: int = 0
    units: int = 1
    joules: float = 0.0  # beyond the device's standing power
    demands: tuple[tuple[str, float], ...] = ()  # on shared resources: core-seconds, bytes


Stream = tuple[Activity, ...]
Round = tuple[Stream, ...]


class Scheduler:
    """Builds one job's Timeline."""

    def __init__(self, capacities: Mapping[str, float], standing_watts: float) -> None:
        """A capacity is the demand that a shared resource can meet in a second."""
        self._capacities, self._standing_watts = capacities, standing_watts
        self._spans: list[Span] = []
        self._now_seconds = 0.0
        # Layers of one shape share their rounds. Holding a round keeps its id from being reused.
        self._measured: dict[int, tuple[Round, list[float], float, str]] = {}

    @property
    def timeline(self) -> Timeline:
        """All that has been placed."""
        return tuple(self._spans)

    def place(self, stage: str, step: Step[View], streams: Round, repeats: int = 1) -> None:
        """Add a round of a step. Time lost to a shared resource is a span of the phase WAIT."""
        if id(streams) not in self._measured:
            lengths = [sum(activity.seconds for activity in stream) for stream in streams]
            self._measured[id(streams)] = streams, lengths, *self._busiest(streams)
        _, lengths, needed_seconds, bottleneck = self._measured[id(streams)]
        longest = lengths.index(max(lengths))
        start_seconds = self._now_seconds
        for index, stream in enumerate(streams):
            # The longest stream and its wait cover the round, so they bear the standing power.
            watts = self._standing_watts if index == longest else 0.0
            end_seconds = self._lay(stage, step, stream, start_seconds, repeats, watts, step.reason)
            if index == longest:
                self._now_seconds = end_seconds
        if needed_seconds > lengths[longest] * (1 + 1e-9):
            held = streams[longest][-1]
            wait = Activity(
                WAIT, held.resource, needed_seconds - lengths[longest], units=held.units
            )
            why = f"it waits for {bottleneck}"
            self._now_seconds = self._lay(
                stage, step, (wait,), self._now_seconds, repeats, self._standing_watts, why
            )

    def _busiest(self, streams: Round) -> tuple[float, str]:
        seconds: dict[str, float] = {}
        for stream in streams:
            for activity in stream:
                for name, amount in activity.demands:
                    seconds[name] = seconds.get(name, 0.0) + amount / self._capacities[name]
        return max(((needed, name) for name, needed in seconds.items()), default=(0.0, ""))

    def _lay(
        self,
        stage: str,
        step: Step[View],
        stream: Stream,
        start_seconds: float,
        repeats: int,
        watts: float,
        reason: str,
    ) -> float:
        for activity in stream:
            seconds = repeats * activity.seconds
            span = Span(
                stage,
                step.name,
                step.operations,
                activity.phase,
                activity.resource,
                start_seconds,
                seconds,
                repeats * activity.count,
                repeats * activity.moved_bytes,
                repeats * activity.multiply_adds,
                "modelled",
                reason,
                activity.units,
                repeats * activity.joules + watts * seconds,
            )
            self._spans.append(span)
            start_seconds += seconds
        return start_seconds
