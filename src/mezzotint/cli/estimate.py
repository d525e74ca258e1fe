"""`mezzotint estimate`."""

import json
from typing import Annotated

from typer import Option

from mezzotint.cli import options
from mezzotint.cli.outputs import check_outputs
from mezzotint.cli.summary import summary
from mezzotint.devices.keys import parse_overrides
from mezzotint.pipeline.published import PUBLISHED


def estimate(
    model: Annotated[
        str, Option("--model", "-m", help=f"A model, or one of {', '.join(PUBLISHED)}.")
    ],
    device: options.Device,
    dtype: options.Type = None,
    sets: options.Sets = None,
    width: options.Width = None,
    height: options.Height = None,
    steps: Annotated[int | None, Option(show_default=options.OWN)] = None,
    cfg_scale: Annotated[float | None, Option(show_default=options.OWN)] = None,
    batch_count: Annotated[int, Option("--batch-count", "-b")] = 1,
    report: options.Report = None,
    trace: Annotated[str | None, Option(help="Also write a timeline for Perfetto.")] = None,
    as_json: options.Json = False,
) -> None:
    """Model a job's time and energy on a device. It needs no weights."""
    from mezzotint.analysis import estimate as analysis
    from mezzotint.analysis.trace import write_trace

    check_outputs([model, device], [report, trace])
    result = analysis.estimate(
        model,
        device,
        dtype=dtype,
        overrides=parse_overrides(sets or []),
        width=width,
        height=height,
        steps=steps,
        cfg_scale=cfg_scale,
        batch_count=batch_count,
    )
    if report is not None:
        result.save(report)
    if trace is not None:
        write_trace(result, trace)
    print(json.dumps(result.to_dict(), indent=1) if as_json else summary(result))
