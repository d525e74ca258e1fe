"""A sweep's Pareto front: the designs that no other beats in time, energy and every resource."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from mezzotint.analysis.sweep.resources import PREFIX
from mezzotint.analysis.sweep.rows import Row

MAX_LISTED = 1000


@dataclass(frozen=True)
class Front:
    """A sweep as a page shows it."""

    label: str
    varied: list[str]
    objectives: list[str]  # seconds, then each other one that differs between designs
    points: NDArray[np.float64]  # by accepted design and objective
    optimal: NDArray[np.bool_]  # by accepted design
    rows: list[Row]  # the fastest of the optimal ones
    reasons: Counter[str]
    first_row: Row

    @property
    def designs(self) -> int:
        """The rows in the file."""
        return len(self.points) + self.reasons.total()

    @property
    def planned(self) -> int:
        """The rows that it has when it is finished."""
        return int(self.first_row["sweep"].split("-")[1])


def find_front(label: str, read: Callable[[], Iterable[Row]]) -> Front:
    """`read` gives the rows, and is called again so that they need not be held."""
    first = next(iter(read()), None)
    if first is None or not first.keys() >= {"seconds", "joules", "reason", "model", "device"}:
        raise ValueError("it holds no row of a sweep")
    names = ["seconds", "joules", *(name for name in first if name.startswith(PREFIX))]
    values, reasons = array("d"), Counter[str]()
    for row in read():
        if row["reason"] is not None:
            reasons[str(row["reason"])] += 1
            continue
        figures = [row[name] or 0 for name in names]
        if not figures[0] or not all(isinstance(x, int | float) and 0 <= x < 1e30 for x in figures):
            raise ValueError("a design has an impossible figure")
        values.extend(figures)

    points = np.array(values).reshape(-1, len(names))
    kept = [i for i in range(len(names)) if i == 0 or len(np.unique(points[:, i])) > 1]
    points = points[:, kept]
    optimal = non_dominated(points)
    places = np.flatnonzero(optimal)
    listed = set(places[np.argsort(points[places, 0], kind="stable")][:MAX_LISTED].tolist())
    accepted = (row for row in read() if row["reason"] is None)
    rows = [row for index, row in enumerate(accepted) if index in listed]
    rows.sort(key=lambda row: row["seconds"])
    varied = list(takewhile(lambda name: name != "seconds", first))
    return Front(label, varied, [names[i] for i in kept], points, optimal, rows, reasons, first)


def non_dominated(points: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each point, whether no other is as low on every axis and lower on one."""
    # In sorted order a point can only be beaten by an earlier one, so the first is always optimal.
    distinct, inverse = np.unique(points, axis=0, return_inverse=True)
    optimal, left = np.zeros(len(distinct), bool), np.arange(len(distinct))
    while len(left):
        optimal[left[0]] = True
        left = left[(distinct[left] < distinct[left[0]]).any(axis=1)]
    return optimal[inverse.ravel()]
