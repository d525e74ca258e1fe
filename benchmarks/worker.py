"""The child process: prepare or measure one engine. `benchmarks.launch` starts it."""

import json
import sys
import time
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path

from PIL import Image

from benchmarks.engines import ENGINES, Engine
from benchmarks.job import Job
from benchmarks.machine import peak_resident_mib
from benchmarks.pictures import check_picture

FIGURES, PICTURE = "figures.json", "picture.png"


@dataclass(frozen=True)
class Figures:
    """One process's measurements. `seconds` and `stages` are those of its best run."""

    seconds: float
    stages: dict[str, float]
    run_seconds: list[float]
    load_seconds: float
    peak_mib: float


def measure(engine: Engine, job: Job, scratch: Path, repeats: int) -> Figures:
    """Load the engine, imports included, and run the job once and then `repeats` times more.

    The first run warms up the engines that need it, and counts for those that do not.
    """
    start = time.perf_counter()
    adapter = import_module(f"benchmarks.engines.{engine.adapter}")
    generate = adapter.load(job, scratch, **engine.options)
    load_seconds = time.perf_counter() - start

    runs = []
    for run in range(1 + repeats):
        # A new prompt each time, so that no engine gains by remembering the last one's encoding.
        prompt = f"{job.prompt}, take {run}" if run else job.prompt
        start = time.perf_counter()
        pixels, stages = generate(prompt)
        runs.append((time.perf_counter() - start, stages))
        check_picture(pixels, job.size)
        if run == 0:
            Image.fromarray(pixels).save(scratch / PICTURE)

    seconds, stages = min(runs, key=lambda run: run[0])
    return Figures(seconds, stages, [run[0] for run in runs], load_seconds, peak_resident_mib())


def main() -> None:
    """Carry out the request that the only argument holds as JSON."""
    request = json.loads(sys.argv[1])
    engine, job = ENGINES[request["engine"]], Job(**request["job"])
    scratch = Path(request["scratch"])
    if request["action"] == "prepare":
        preparer = import_module(f"benchmarks.engines.{engine.preparer}")
        preparer.prepare(job, scratch, **engine.options)
    else:
        figures = measure(engine, job, scratch, request["repeats"])
        (scratch / FIGURES).write_text(json.dumps(asdict(figures)))


if __name__ == "__main__":
    main()
