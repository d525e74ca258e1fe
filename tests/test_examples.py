import subprocess
import sys
from pathlib import Path

from mezzotint.devices.registry import find_device

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_a_users_device_file_changes_only_the_keys_that_it_names():
    design = find_device(EXAMPLES / "four_lanes.toml").design
    assert (design.lanes, design.lmm_kib, design.host.cores, design.clock_mhz) == (4, 256, 4, 840)


def test_a_users_network_is_estimated_and_swept_by_a_script_with_no_main_guard(tmp_path):
    command = [sys.executable, EXAMPLES / "own_network.py", tmp_path]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.split()[-1] for line in lines[:-1]] == ["measured"] + 4 * ["modelled"]
    best = find_device(tmp_path / "best.toml").design
    assert best.lanes + best.host.cores <= 12
    assert best.lmm_kib == 256
    assert "mixer.blocks.1.project" in (tmp_path / "mixer.html").read_text()
