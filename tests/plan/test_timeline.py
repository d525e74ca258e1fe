from mezzotint.plan.timeline import Span, elapsed_seconds, weakest_basis


def span(start, seconds, basis="measured"):
    return Span("unet", "layer", (), "Conv", "host", start, seconds, 1, 0, 0, basis)


def test_overlaps_count_once_and_gaps_not_at_all():
    assert elapsed_seconds([span(10, 1), span(0, 4), span(1, 1), span(3, 2)]) == 6


def test_a_sum_takes_the_weakest_basis():
    assert weakest_basis([span(0, 1), span(0, 1, "simulated")]) == "simulated"
    assert weakest_basis([span(0, 1, "modelled"), span(0, 1, "simulated")]) == "modelled"
