import numpy as np

from mezzotint.analysis.sweep.pareto import non_dominated


def test_the_front_is_what_comparing_every_pair_finds():
    points = np.random.default_rng(0).integers(0, 6, (300, 3)).astype(float)
    points = points[points.sum(axis=1) >= 6]  # a wide front, with ties
    beaten = [any((q <= p).all() and (q < p).any() for q in points) for p in points]
    assert 10 < sum(beaten) < len(points) - 10
    assert non_dominated(points).tolist() == [not b for b in beaten]
