"""Compare devices on a network of your own, and sweep one: `python examples/own_network.py DIR`."""

import sys
from pathlib import Path

import mezzotint

MY_DEVICE = Path(__file__).with_name("four_lanes.toml")

# Tensors are channels-last and hold one image. A graph has shapes, but needs no weights.
g = mezzotint.Builder("mixer")
x = g.conv("patches", g.input("picture", 64, 64, 3), 128, kernel=4, stride=4, padding=0)
for index in range(2):
    block = g[f"blocks.{index}"]
    h = block.conv("mix", block.layer_norm("norm", x, 1e-5), 128, kernel=3)
    h = block.silu(block.linear("expand", h, 512))
    x = block.add(x, block.linear("project", h, 128))
network = g.finish(x)

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
devices = ("cpu", "cortex-a72", "imax3-asic", MY_DEVICE, "zynq-v1")
reports = [mezzotint.estimate(network, device, dtype="q8_0") for device in devices]
for report in reports:
    print(f"{report.device:<16}{report.seconds * 1000:9.1f} ms {report.basis}")

sweep = mezzotint.explore(
    network,
    MY_DEVICE,
    {"lanes": range(1, 9), "host.cores": [2, 4, 8]},
    folder / "mixer.csv",
    dtype="q8_0",
    where=["lanes + host.cores <= 12"],
    minimize="seconds * joules",
)
sweep.save_best(folder / "best.toml")
mezzotint.write_report([*reports, sweep], folder / "mixer.html")
mezzotint.write_trace(reports[3], folder / "mixer.trace.json")
print(f"wrote best.toml, mixer.csv, mixer.html and mixer.trace.json in {folder}")
