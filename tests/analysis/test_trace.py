import json
from collections import defaultdict
from itertools import pairwise

import pytest
from small_network import small_network

from mezzotint import Report, estimate, write_trace
from mezzotint.plan.timeline import Span


def tracks(report, path):
    write_trace(report, path)
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            found[names[event["pid"], event["tid"]]].append(event)
    for slices in found.values():  # Perfetto drops a slice that overlaps its neighbour.
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(slices))
    return found


def test_each_core_lane_and_dma_channel_has_a_track(tmp_path):
    keys = {"lanes": 3, "host.cores": 4}
    report = estimate(small_network(), "imax3-asic", dtype="q8_0", overrides=keys)
    found = tracks(report, tmp_path / "trace.json")
    counts = {"core": 4, "lane": 3, "DMA": 3}
    assert found.keys() == {"stage"} | {f"{k} {i}" for k, n in counts.items() for i in range(n)}
    assert {event["cat"] for event in found["DMA 2"]} == {"LOAD", "DRAIN"}
    executing = sum(event["dur"] for event in found["lane 1"] if event["cat"] == "EXEC")
    assert executing == pytest.approx(report.phases["EXEC"] * 1e6, abs=0.01)
    assert found["stage"][0]["dur"] == pytest.approx(report.seconds * 1e6, abs=0.01)


def test_spans_at_the_same_time_take_different_cores(tmp_path):
    spans = tuple(
        Span("net", "a", ("a",), "CPU", "host", start, 2.0, 1, 0, 0, "modelled")
        for start in (0.0, 1.0, 2.0)
    )
    found = tracks(Report("m", "d", "f16", {}, {}, 0.0, spans), tmp_path / "trace.json")
    assert [[event["ts"] for event in found[f"core {i}"]] for i in (0, 1)] == [[0, 2e6], [1e6]]


def test_a_measured_run_has_a_track_for_each_thread(tmp_path):
    report = estimate(small_network(), "cpu")
    assert len(tracks(report, tmp_path / "trace.json")) == 1 + report.machine["threads"]


def test_transfers_that_a_lane_hides_are_on_its_dma_track(tmp_path):
    spans = (Span("net", "a", ("a",), "EXEC", "lane", 0.0, 2.0, 1, 64, 0, "modelled"),)
    found = tracks(Report("m", "d", "f16", {}, {}, 0.0, spans), tmp_path / "trace.json")
    assert found.keys() == {"stage", "lane 0", "DMA 0"}
