import heapq

import pytest

from mezzotint.plan.plan import Step
from mezzotint.plan.scheduler import Activity, Scheduler
from mezzotint.plan.timeline import elapsed_seconds

STEP = Step("layer", "kernel", ("layer",), {}, {}, {}, 0)


def placed(*rounds, cores=2, repeats=1):
    scheduler = Scheduler({"cores": cores}, standing_watts=2)
    for streams in rounds:
        scheduler.place("unet", STEP, streams, repeats)
    return scheduler.timeline


def test_streams_overlap_and_rounds_follow_one_another():
    load, drain = Activity("LOAD", "dma", 1), Activity("DRAIN", "dma", 1)
    execute = Activity("EXEC", "lane", 3, joules=10)
    spans = placed(((load,),), ((load, drain), (execute,)), ((drain,),), repeats=2)
    assert [span.start_seconds for span in spans] == [0, 2, 4, 2, 8]
    assert elapsed_seconds(spans) == 10
    assert sum(span.joules for span in spans) == 2 * 10 + 2 * 10


def burst_by_burst(lanes, cores, bursts, driven, free):
    """Each burst holds a core for `driven` seconds, and then runs alone for `free`."""
    ready, idle = [(0.0, bursts)] * lanes, [0.0] * cores
    while ready:
        now, left = heapq.heappop(ready)
        released = max(now, heapq.heappop(idle)) + driven
        heapq.heappush(idle, released)
        if left > 1:
            heapq.heappush(ready, (released + free, left - 1))
    return released + free


@pytest.mark.parametrize("lanes", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("free", [0, 1.5])
def test_the_closed_form_agrees_with_scheduling_every_burst(lanes, free):
    work = Activity(
        "EXEC", "lane", 500 * (1 + free), units=lanes, demands=(("cores", 500 * lanes),)
    )
    spans = placed(((work,),))
    assert elapsed_seconds(spans) == pytest.approx(burst_by_burst(lanes, 2, 500, 1, free), rel=0.01)
    assert (spans[-1].reason == "it waits for cores") == (lanes > 2 * (1 + free))
