"""The IMAX3 backend: bound kernels take what they can, and the host runs the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from mezzotint.backends.host.cost import HostSchedule
from mezzotint.backends.host.lower import host_binder, lower_on_host
from mezzotint.backends.imax import phases
from mezzotint.backends.imax.binding import Binding, Offer, Stint
from mezzotint.backends.imax.design import Design
from mezzotint.backends.imax.kernels.paper import PAPER_BINDINGS
from mezzotint.backends.imax.placement import Placement
from mezzotint.backends.imax.whole_model import whole_model_bindings
from mezzotint.backends.modelled import Runs
from mezzotint.backends.program import Array, Binder, Call
from mezzotint.blocks.dtypes import DType, Encoded
from mezzotint.blocks.processor import Processor
from mezzotint.graph import ops
from mezzotint.graph.graph import Graph, Node
from mezzotint.plan.plan import Plan, Step, View
from mezzotint.plan.scheduler import Round
from mezzotint.plan.timeline import Timeline

__all__ = ["Design", "ImaxBackend", "make_backend"]

# The memory in which the host prepares one step's operands. A binding allocates it as it runs.
STAGING = "staging"


@dataclass(frozen=True)
class ImaxBackend:
    """Values from each binding's fast path, and time from its closed form."""

    design: Design
    processor: Processor
    bindings: tuple[Binding, ...]  # the first to make an offer gets a node

    @property
    def follows_sdcpp(self) -> bool:
        """The paper runs what stable-diffusion.cpp quantizes."""
        return self.design.offload == "paper"

    def lower(self, graph: Graph, types: Mapping[str, DType]) -> Plan:
        """Place each node, and give the reason for each that stays on the host."""
        offers: dict[Node, tuple[Binding, Offer]] = {}
        reasons: dict[str, str] = {}
        for node in graph.nodes:
            for binding in self.bindings:
                offer = binding.offer(node, types, self.design)
                if isinstance(offer, Offer):
                    offers[node] = binding, offer
                    break
                if offer:
                    reasons.setdefault(node.name, offer)
            else:
                if node.multiply_adds:
                    reasons.setdefault(node.name, _no_kernel(node, types))
        plan = lower_on_host(graph, types, self.design.host.software, frozenset(offers))
        taken = {node.name: pair for node, pair in offers.items()}

        def placed(step: Step[View]) -> Step[View]:
            if step.name not in taken:
                reason = reasons.get(step.name, "no kernel is bound to this operation")
                return replace(step, reason=reason)
            binding, offer = taken[step.name]
            settings = {**step.settings, **offer.settings, "binding": self.bindings.index(binding)}
            return replace(step, kernel=binding.name, settings=settings)

        staging_bytes = max((offer.scratch_bytes for _, offer in offers.values()), default=0)
        arenas_bytes = {**plan.arenas_bytes, STAGING: staging_bytes}
        return replace(plan, steps=tuple(map(placed, plan.steps)), arenas_bytes=arenas_bytes)

    def binding_of(self, step: Step[View]) -> Binding | None:
        """What runs a step on the array, if anything does."""
        index: int | None = step.settings.get("binding")
        return None if index is None else self.bindings[index]

    def binder(self) -> Binder:
        """Start the host's threads."""
        bind_on_host = host_binder(self.processor)

        def bind(
            step: Step[View], operands: Mapping[str, Array], weights: Mapping[str, Encoded]
        ) -> Call:
            if binding := self.binding_of(step):
                return binding.bind(step, operands, weights, self.processor)
            return bind_on_host(step, operands, weights)

        return bind

    def cost(self, runs: Runs) -> Timeline:
        """Each step in turn. A lane keeps its kernel and its tables until another replaces them."""
        design = self.design
        schedule = HostSchedule(design.host, design.lanes * design.power.idle_watts)
        held: list[Placement | None] = [None] * design.lanes
        for plan, repeats in runs:
            stints = [b.cost(s, design) if (b := self.binding_of(s)) else () for s in plan.steps]
            flat = [stint for own in stints for stint in own]
            # Every run but the first finds the lanes as the plan itself leaves them.
            first = [_take_lanes(held, stint) for stint in flat]
            later = [_take_lanes(held, stint) for stint in flat]
            switches = zip(first, later, strict=True)
            for step, own in zip(plan.steps, stints, strict=True):
                schedule.place_once(plan, step)
                if not own:
                    schedule.place(plan, step, repeats)
                for stint in own:
                    for lanes, times in zip(next(switches), (1, repeats - 1), strict=True):
                        if lanes and times and stint.placement:
                            schedule.scheduler.place(
                                plan.stage,
                                step,
                                _configuring(design, stint.placement, lanes),
                                times,
                            )
                    for streams in stint.rounds:
                        schedule.scheduler.place(plan.stage, step, streams, repeats)
        return schedule.scheduler.timeline

    def joules(self, timeline: Timeline) -> float:
        """The power-delay product, taken phase by phase."""
        return sum(span.joules or 0.0 for span in timeline)


@lru_cache(maxsize=64)
def _configuring(design: Design, placement: Placement, lanes: int) -> Round:
    tallies = {
        "CONF": phases.writes(design, phases.CONF_BYTES),
        "LOAD": phases.table_loads(design, placement),
    }
    stream = tuple(
        phases.activity(design, placement, phase, [tally] * lanes)
        for phase, tally in tallies.items()
        if tally.repeats
    )
    return (stream,)


def make_backend(
    design: Design, processor: Processor, extra: tuple[Binding, ...] = ()
) -> ImaxBackend:
    """The backend of the IMAX3 devices. `extra` bindings are asked before the built-in ones."""
    built_in = PAPER_BINDINGS if design.offload == "paper" else whole_model_bindings()
    return ImaxBackend(design, processor, (*extra, *built_in))


def _take_lanes(held: list[Placement | None], stint: Stint) -> int:
    """Give a stint's lanes its kernel, and count those that held another."""
    if not stint.lanes:
        return 0
    switched = stint.lanes - held[: stint.lanes].count(stint.placement)
    held[: stint.lanes] = [stint.placement] * stint.lanes
    return switched


def _no_kernel(node: Node, types: Mapping[str, DType]) -> str:
    if isinstance(node.op, ops.Linear):
        return f"no kernel is bound to {types[node.parameters['weight'].name].name} weights"
    if isinstance(node.op, ops.Conv):
        return "no kernel is bound to convolutions"
    linear = isinstance(node.op, ops.LinearAttention)
    return f"no kernel is bound to {'linear ' * linear}attention"
