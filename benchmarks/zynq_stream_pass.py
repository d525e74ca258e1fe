"""One whole pass of a model through the streaming engine's RTL, by way of the board runtime.

    python -m benchmarks.zynq_stream_pass [-m google/ddpm-cifar10-32 | convnext-unet]

It exports the model, runs the folder on a fake PYNQ around Verilator, and compares every bit of the
output with the fast path's. It exits with 1 if any differs.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from mezzotint.analysis.export import export
from mezzotint.backends.zynq.board.command import fake_pynq
from mezzotint.backends.zynq.board.network import Network
from mezzotint.backends.zynq.stream.cycles import count_cycles
from mezzotint.devices.registry import find_device
from mezzotint.plan.plan import View


def main() -> int:
    """Print the comparison, the engine's own count of cycles, and the model's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", default="google/ddpm-cifar10-32")
    device, start = find_device("zynq-stream"), time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export(device, folder, model=parser.parse_args().model, synthesis=False)
        with closing(Network(folder, fake_pynq(folder))) as network:
            names = (*network.plan["inputs"], "output")
            golden = {name: np.load(folder / "network" / f"golden_{name}.npy") for name in names}
            wrong = network.run(golden).view(np.uint32) != golden["output"].view(np.uint32)

    modelled, simulated = 0.0, network.driver.cycles
    for step in network.plan["steps"]:
        if step["kernel"] == "Stream":
            views = {
                role: View(**view | {"shape": tuple(view["shape"])})
                for role, view in step["operands"].items()
            }
            modelled += count_cycles(device.design, step["settings"], views).total
    print(f"{wrong.sum()} of {wrong.size} values differ from the fast path's")
    print(
        f"{simulated:,} cycles in RTL, {modelled:,.0f} modelled ({modelled / simulated - 1:+.2%})"
    )
    print(f"measured here: {time.perf_counter() - start:.0f} s, with the export and the build")
    return int(wrong.any())


if __name__ == "__main__":
    sys.exit(main())
