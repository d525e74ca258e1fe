"""mezzotint, through its public API and its `convert` command."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import mezzotint
from benchmarks.engines import Generate
from benchmarks.job import Job
from benchmarks.pictures import Pixels

GGUF = "model.gguf"


def prepare(job: Job, scratch: Path, *, dtype: str, **_: object) -> None:
    """Convert the folder. The file is never cached: a stale one would time an older recipe."""
    convert = ["convert", "-m", str(job.folder), "--type", dtype, "-o", str(scratch / GGUF)]
    status = subprocess.run([sys.executable, "-m", "mezzotint", *convert], check=False).returncode
    # No traceback, so that the command's own message is the last thing in the log.
    sys.exit(status)


def load(job: Job, scratch: Path, *, dtype: str, gguf: bool) -> Generate:
    """Load the converted file, or else the folder."""
    path = scratch / GGUF if gguf else job.folder
    model = mezzotint.load(path, dtype=dtype, device="cpu", threads=job.threads)

    def generate(prompt: str) -> tuple[Pixels, dict[str, float]]:
        result = model.generate(
            prompt,
            steps=job.steps,
            cfg_scale=job.guidance,
            seed=job.seed,
            width=job.size,
            height=job.size,
            rng="cpu",
            sampling_method="euler",
        )
        return np.asarray(result.images[0]), dict(result.report.stages)

    return generate
