"""Holding the fast path to the exported HLS, compiled with g++."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mezzotint.analysis.zynq.board_folder import board_files, write_files
from mezzotint.analysis.zynq.seeded import seeded_weights
from mezzotint.analysis.zynq.timing import matmul_shapes
from mezzotint.backends.modelled import Check
from mezzotint.backends.zynq import _zynq
from mezzotint.backends.zynq.backend import ZynqBackend
from mezzotint.backends.zynq.board.command import fake_pynq
from mezzotint.backends.zynq.board.errors import BoardError
from mezzotint.backends.zynq.board.matmul_driver import compile_kernel
from mezzotint.backends.zynq.board.network import Network
from mezzotint.backends.zynq.hls.design import Design
from mezzotint.backends.zynq.hls.kernels import Kernel, kernel_for, kernels_of
from mezzotint.blocks.processor import Processor, choose_processor
from mezzotint.devices.registry import Device
from mezzotint.errors import MezzotintError
from mezzotint.models.convnext import ConvNextConfig, convnext_unet

Shape = tuple[int, int, int]  # m, n, k

_RAGGED_CASES, _RAGGED_MULTIPLY_ADDS = 40, 1 << 23
# Small, but with every kind of layer, and with both classes of resolution.
SMALL_NETWORK = ConvNextConfig(init_channels=5, block_out_channels=(6, 10), attention=True)
# Ranges of exponent fields: values below 2, then products near underflow, then every value.
_USUAL, _TINY, _ANY = (9, 16), (5, 11), (0, 32)


def verify(device: Device) -> list[Check]:
    """Export the design, and check what was written."""
    backend = device.backend(choose_processor())
    assert isinstance(backend, ZynqBackend)
    graph = convnext_unet(SMALL_NETWORK, 20, 18)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder, board_files(backend, graph, seeded_weights(graph)))
        try:
            checks = check_kernels(device.design, folder, backend.processor, matmul_shapes())
            return [*checks, check_runtime(folder)]
        except BoardError as error:
            raise MezzotintError(str(error)) from error


def check_kernels(
    design: Design, folder: Path, processor: Processor, layers: Iterable[Shape]
) -> list[Check]:
    """Compare every bit of each kernel's sums. A case is one matmul."""
    rng, checks = np.random.default_rng(0), []
    for kernel in kernels_of(design):
        compiled = compile_kernel(folder, kernel.name)
        own = [s for s in layers if kernel_for(design, s[1]) == kernel and kernel.takes(*s)]
        square = min(kernel.tile_m, 128) if kernel.style == "low" else 128
        suites = {
            "the paper's layer shapes": [(shape, _USUAL) for shape in own],
            "ragged shapes": [(shape, _USUAL) for shape in _ragged_shapes(kernel, rng)],
            "subnormals and overflow": [
                ((square, 256, k), exponents) for k in (1, 2, 3, 8) for exponents in (_TINY, _ANY)
            ],
        }
        for name, cases in suites.items():
            mismatches = 0
            for (m, n, k), exponents in cases:
                shapes = (k, m) if design.transpose_weights else (m, k), (m,), (k, n)
                weight, bias, columns = (_halves(rng, shape, exponents) for shape in shapes)
                # The last row is a guard, which a write beyond the output would change.
                fast, detailed = np.full((2, m + 1, n), 0xFFFF, np.uint16)
                how = design.transpose_weights, processor.instruction_set, processor.threads
                _zynq.matmul(weight, bias, columns, fast[:m], *how)
                compiled(*(a.ctypes.data for a in (weight, bias, columns, detailed)), m, n, k)
                mismatches += not np.array_equal(fast, detailed)
            checks.append(Check(f"{kernel.name}: {name}", len(cases), mismatches))
    return checks


def check_runtime(folder: Path) -> Check:
    """Run an exported network through the board runtime on a fake PYNQ. A case is one value."""
    with closing(Network(folder, fake_pynq(folder))) as network:
        golden = {
            name: np.load(folder / "network" / f"golden_{name}.npy")
            for name in (*network.plan["inputs"], "output")
        }
        wrong = network.run(golden).view(np.uint32) != golden["output"].view(np.uint32)
    return Check("board runtime: the output of a whole network", wrong.size, int(wrong.sum()))


def _ragged_shapes(kernel: Kernel, rng: np.random.Generator) -> Iterator[Shape]:
    """Sizes at, and on each side of, the edges of tiles and of groups of lanes."""

    def draw(*edges: int) -> int:
        edge = int(rng.choice(edges))
        anywhere = int(rng.integers(2 * edge + 20))
        return max(1, int(rng.choice([1, edge - 1, edge, edge + 1, anywhere])))

    found = 0
    while found < _RAGGED_CASES:
        m, n, k = draw(kernel.tile_m, kernel.lanes), draw(kernel.tile_n), draw(kernel.tile_k)
        if kernel.takes(m, n, k) and m * n * k <= _RAGGED_MULTIPLY_ADDS:
            found += 1
            yield m, n, k


def _halves(
    rng: np.random.Generator, shape: tuple[int, ...], exponents: tuple[int, int]
) -> NDArray[np.uint16]:
    signs_and_fractions = rng.integers(0, 1 << 16, shape, np.uint16) & np.uint16(0x83FF)
    return np.asarray(signs_and_fractions | rng.integers(*exponents, shape, np.uint16) << 10)
