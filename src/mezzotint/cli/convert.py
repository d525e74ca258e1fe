"""`mezzotint convert`."""

import sys
from typing import Annotated

from typer import Option

from mezzotint.cli import options
from mezzotint.cli.progress import progress_bars
from mezzotint.formats.assembly import Parts
from mezzotint.pipeline import convert as pipeline


def convert(
    output: Annotated[str, Option("--output", "-o", help="The GGUF file to write.")],
    model: options.WholeModel = None,
    dtype: options.Type = None,
    compat: Annotated[
        str | None, Option(help="sdcpp writes a file that stable-diffusion.cpp loads too.")
    ] = None,
    diffusion_model: options.DiffusionModel = None,
    clip_l: options.ClipL = None,
    vae: options.Vae = None,
    taesd: options.Taesd = None,
    family: options.Family = None,
    prediction: options.Prediction = None,
    threads: options.Threads = None,
) -> None:
    """Write a model as one GGUF file, which loads at once and in the least memory."""
    parts = Parts(diffusion_model, clip_l, vae, taesd, family=family)
    with progress_bars() as progress:
        size_bytes = pipeline.convert(
            model,
            output,
            dtype,
            threads,
            progress,
            parts=parts,
            compat=compat,
            prediction=prediction,
        )
    print(f"wrote {output} ({size_bytes / 1e6:,.1f} MB of weights)", file=sys.stderr)
