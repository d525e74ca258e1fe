"""Progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mezzotint.pipeline.run import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show a bar for each stage while the block runs, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, fraction: None
        return
    from rich import progress as bars  # a tenth of the imports' time, for commands with no bar
    from rich.console import Console

    display = bars.Progress(
        bars.TextColumn("{task.description:<7}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
    tasks: dict[str, bars.TaskID] = {}

    def show(stage: str, fraction: float) -> None:
        if stage not in tasks:
            tasks[stage] = display.add_task(stage, total=1)
        display.update(tasks[stage], completed=fraction)

    with display:
        yield show
