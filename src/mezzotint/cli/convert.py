"""`mezzotint convert`."""

import sys
from typing import Annotated

from typer import Option

from mezzotint.cli import options
from mezzotint.cli.progress import progress_bars
from mezzotint.pipeline import convert as pipeline


def convert(
    model: options.Model,
    output: Annotated[str, Option("--output", "-o", help="The GGUF file to write.")],
    dtype: options.Type = None,
    threads: options.Threads = None,
) -> None:
    """Write a model as one GGUF file, which loads at once and in the least memory."""
    with progress_bars() as progress:
        size_bytes = pipeline.convert(model, output, dtype, threads, progress)
    print(f"wrote {output} ({size_bytes / 1e6:,.1f} MB of weights)", file=sys.stderr)
