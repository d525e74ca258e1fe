"""Add an f32 kernel to IMAX3, then verify it, cost it, and draw a picture with it.

python examples/imax_kernel.py picture.png
"""

import sys

import numpy as np

import mezzotint
from mezzotint import imax

WIDTH = 32  # values in an iteration: four rows of four columns, two in each register


def f32_kernel() -> imax.Kernel:
    """Eight chains of multiply-adds run down the rows, and are added up at the bottom."""
    k = imax.Kernel("f32", inner=lambda p: p["length"] // WIDTH, outer="rows")
    weights, activations, out = k.region("weights"), k.region("activations"), k.region("out")
    block, row = k.count_inner(4 * WIDTH), k.count_outer("row_bytes", 4)
    own_block = k.op("ADD", block, row).part(32, 0)
    sums = [0.0] * 4
    for at in range(0, 4 * WIDTH, 32):
        w, a = k.load_quad(weights, own_block, at=at), k.load_quad(activations, block, at=at)
        sums = [k.op("FMA", sums[c], w[c], a[c]) for c in range(4)]
    pair = k.op("FAD", k.op("FAD", sums[0], sums[1]), k.op("FAD", sums[2], sums[3]))
    k.accumulate(out, row.part(32, 1), "FAD", k.op("FAD", pair, pair.arranged("H3232")))
    return k


def f32_values(weights: np.ndarray, activations: np.ndarray, processor: object) -> np.ndarray:
    """The same sums in the same order, for all rows and vectors at once."""
    w = weights.view(np.float32).reshape(1, len(weights), -1, 4, 4, 2)
    a = activations.view(np.float32).reshape(len(activations), 1, -1, 4, 4, 2)
    total = 0.0
    for block in range(w.shape[2]):
        sums = 0.0
        for step in range(4):
            sums = imax.fma(sums, w[:, :, block, step], a[:, :, block, step])
        halves = imax.fma(sums[:, :, 0::2], sums[:, :, 1::2], 1)
        pair = imax.fma(halves[:, :, 0], halves[:, :, 1], 1)
        total = imax.fma(total, imax.fma(pair[..., 0], pair[..., 1], 1), 1)
    return total


def main(path: str, model: str = "google/ddpm-cifar10-32", steps: int = 4) -> None:
    """The kernel takes every linear layer whose weights are f32."""
    kernel = f32_kernel()
    print(imax.map_kernel(kernel))
    device = imax.device(kernels=[imax.DotProduct(kernel, "f32", f32_values, multiple=WIDTH)])
    for check in imax.verify(device):
        print(f"{check.check}: {check.mismatches} mismatches in {check.cases} cases")

    for name, choice in (("without", "imax3-fpga"), ("with", device)):
        report = mezzotint.estimate("sd-turbo", choice, dtype="f32")
        print(f"SD-Turbo {name} it: {report.seconds:.0f} s, {report.offloaded_share:.1%} offloaded")

    result = mezzotint.load(model, dtype="f32", device=device).generate(
        steps=steps, sampling_method="ddim"
    )
    result.save(path)
    print(f"wrote {path}: {result.report.offloaded_share:.1%} offloaded")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "imax_kernel.png")
