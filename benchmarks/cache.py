"""Keep generated models between runs, either whole or not at all."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "benchmarks" / ".work"


def cached(folder: Path, write: Callable[[Path], None]) -> Path:
    """Return `folder`, first having `write` fill it if it is missing.

    The folder appears by one rename, so an interrupted run leaves nothing that looks finished.
    """
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder.parent))
    try:
        draft = staging / folder.name
        draft.mkdir()
        write(draft)
        # Another run may have finished the same folder meanwhile.
        if not folder.exists():
            draft.rename(folder)
    finally:
        shutil.rmtree(staging)
    return folder
