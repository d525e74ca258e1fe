import shutil
import subprocess
import sys
from pathlib import Path

import mezzotint.sampling

SCRIPT = """
import sys
sys.modules["mezzotint"] = None
from copied.noise import RNGS
from copied.samplers import sample
from copied.schedules import Schedule
schedule = Schedule.from_config({"_class_name": "DDIMScheduler"})
print(len(list(sample(lambda x, t: x, (1, 3, 4, 4), schedule, "ddim", 3, RNGS["cpu"](0)))))
"""


def test_a_copy_of_the_folder_runs_without_mezzotint(tmp_path):
    shutil.copytree(Path(mezzotint.sampling.__file__).parent, tmp_path / "copied")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True)
    assert output == "3\n"
