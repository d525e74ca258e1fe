"""`mezzotint generate`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from mezzotint.cli import options
from mezzotint.cli.progress import progress_bars
from mezzotint.cli.summary import summary
from mezzotint.devices.keys import parse_overrides
from mezzotint.errors import MezzotintError
from mezzotint.formats.atomic import check_writable
from mezzotint.pipeline.model import load
from mezzotint.pipeline.result import picture_paths
from mezzotint.pipeline.settings import MAX_BATCH_COUNT
from mezzotint.sampling.samplers import SAMPLERS


def generate(
    model: options.Model,
    prompt: Annotated[str, Option("--prompt", "-p", help="What to draw.")] = "",
    negative_prompt: Annotated[
        str, Option("--negative-prompt", "-n", help="What guidance steers away from.")
    ] = "",
    output: Annotated[
        str, Option("--output", "-o", help="The PNG. A %d counts a batch from 0.")
    ] = "output.png",
    width: options.Width = None,
    height: options.Height = None,
    steps: Annotated[int, Option(help="Sampling steps.")] = 20,
    cfg_scale: Annotated[
        float, Option(help="Guidance. 1 turns it off, and 0 ignores the prompt.")
    ] = 7.0,
    seed: Annotated[int, Option("--seed", "-s", help="Negative for a random one.")] = 42,
    batch_count: Annotated[
        int,
        Option("--batch-count", "-b", min=1, max=MAX_BATCH_COUNT, help="Image i uses seed + i."),
    ] = 1,
    sampling_method: Annotated[
        str | None, Option(help=f"{', '.join(SAMPLERS)}.", show_default=options.OWN)
    ] = None,
    eta: Annotated[
        float | None, Option(help="Fresh noise in a step.", show_default="euler_a 1, ddim 0")
    ] = None,
    rng: Annotated[
        str, Option(help="Noise as from Philox (cuda) or PyTorch's CPU generator (cpu).")
    ] = "cuda",
    prediction: Annotated[str | None, Option(help="eps or v.", show_default=options.OWN)] = None,
    dtype: options.Type = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    sets: options.Sets = None,
    report: options.Report = None,
    disable_image_metadata: Annotated[
        bool,
        Option("--disable-image-metadata", help="Keep the prompt and settings out of the PNG."),
    ] = False,
) -> None:
    """Draw pictures."""
    _check_outputs(
        model, [*picture_paths(output, batch_count), *([] if report is None else [report])]
    )
    loaded = load(
        model, dtype=dtype, device=device, overrides=parse_overrides(sets or []), threads=threads
    )
    with progress_bars() as progress:
        result = loaded.generate(
            prompt,
            negative_prompt=negative_prompt,
            width=width,
            height=height,
            steps=steps,
            cfg_scale=cfg_scale,
            seed=seed,
            batch_count=batch_count,
            sampling_method=sampling_method,
            eta=eta,
            rng=rng,
            prediction=prediction,
            progress=progress,
        )
    if disable_image_metadata:
        for image in result.images:
            del image.info["parameters"]
    for index, path in enumerate(result.save(output)):
        print(f"wrote {path} (seed {result.report.settings['seed'] + index})", file=sys.stderr)
    if report is not None:
        result.report.save(report)
    print(summary(result.report), file=sys.stderr)


def _check_outputs(model: str, paths: list[str]) -> None:
    taken = {Path(model).resolve()}
    for path in paths:
        check_writable(path)
        if (resolved := Path(path).resolve()) in taken and not resolved.is_char_device():
            raise MezzotintError(
                f"Cannot write {path}: it is also the model or another output. Choose another name."
            )
        taken.add(resolved)
