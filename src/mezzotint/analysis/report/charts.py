"""The page's plots, as data URLs. Shown as images, they can hold no script."""

import base64
import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mezzotint.analysis.report.breakdown import group, total
from mezzotint.analysis.sweep.pareto import Front
from mezzotint.analysis.sweep.resources import PREFIX
from mezzotint.pipeline.report import Report

_BLUE, _ORANGE, _GREY = "#2563a8", "#d9730d", "#b4b9c2"
_SIDES = {"host": (True, _BLUE), "accelerator": (False, _ORANGE)}
_MAX_VECTOR_POINTS = 2000


def roofline(report: Report) -> str | None:
    """Each layer's rate against its work for a byte, under the best rates that the run reached."""
    figure, axes = _figure("multiply-adds for each byte moved", "billion multiply-adds a second")
    for side, (on_host, colour) in _SIDES.items():
        spans = [span for span in report.spans if span.on_host == on_host and span.seconds > 0]
        totals = [total(own) for own in group(spans, lambda s: (s.stage, s.name)).values()]
        totals = [t for t in totals if t.seconds > 0]
        if not (dots := [t for t in totals if t.multiply_adds > 0 and t.moved_bytes > 0]):
            continue
        intensities = [t.multiply_adds / t.moved_bytes for t in dots]
        rates = [t.multiply_adds / t.seconds / 1e9 for t in dots]
        areas = [8 + 1500 * t.seconds / report.seconds for t in dots]
        axes.scatter(intensities, rates, areas, colour, alpha=0.45, linewidths=0)
        peak = max(*rates, *(span.multiply_adds / span.seconds / 1e9 for span in spans))
        gb_s = max(t.moved_bytes / t.seconds / 1e9 for t in totals)
        ridge = peak / gb_s
        xs = [min(*intensities, ridge) / 2, ridge, max(*intensities, ridge) * 2]
        label = f"{side}: {peak:,.3g} G/s, {gb_s:,.3g} GB/s"
        axes.plot(xs, [min(peak, x * gb_s) for x in xs], color=colour, label=label)
    if not axes.lines:
        return None
    axes.set(xscale="log", yscale="log")
    figure.legend(loc="outside upper right", frameon=False)
    return _data_url(figure)


def front_plots(front: Front) -> dict[str, str]:
    """Time against each other objective."""
    plots = {}
    for column, name in enumerate(front.objectives[1:], 1):
        title = name.removeprefix(PREFIX)
        figure, axes = _figure("seconds", title)
        for chosen, colour, label in (
            (~front.optimal, _GREY, "beaten"),
            (front.optimal, _ORANGE, "on the front"),
        ):
            points = front.points[chosen]
            many = len(points) > _MAX_VECTOR_POINTS
            axes.scatter(points[:, 0], points[:, column], 22, colour, label=label, rasterized=many)
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
        plots[title] = _data_url(figure)
    return plots


def _figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, 3.6), layout="constrained")
    axes = figure.add_subplot()
    axes.set_xlabel(x_label)
    axes.set_ylabel(y_label, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    return figure, axes


def _data_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
