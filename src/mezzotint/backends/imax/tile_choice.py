"""Choosing the tile: the quickest that fits the local memory, under the limits of what is shared.

This scores every candidate at once with a rough form of the cost. Only the choice rests on it.
"""

from functools import lru_cache

import numpy as np

from mezzotint.backends.imax import phases
from mezzotint.backends.imax.configuration import COLUMNS
from mezzotint.backends.imax.design import Design
from mezzotint.backends.imax.kernels import matrix
from mezzotint.backends.imax.kernels.operands import MatrixKernel
from mezzotint.backends.imax.mapper import map_kernel
from mezzotint.backends.imax.placement import Placement
from mezzotint.backends.imax.tiles import Shape, Tile, Tiling, kind_of

_ENOUGH_TILES = 256
_SIDES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024, 2048, 4096)


@lru_cache(maxsize=32)
def capacities_bytes(placement: Placement) -> dict[str, int]:
    """For each kind of region, the smallest part of a local memory that holds one."""
    found: dict[str, int] = {}
    for name, size_bytes in placement.capacities_bytes.items():
        found[kind_of(name)] = min(size_bytes, found.get(kind_of(name), size_bytes))
    return found


@lru_cache(maxsize=1024)
def choose_tile(
    design: Design, kernel: MatrixKernel, shape: Shape, may_overlap: bool = True
) -> Tiling | None:
    """The best tiling, or None if even one pixel by one panel does not fit."""
    placement = map_kernel(kernel.kernel, design.lmm_kib)
    c = _candidates(kernel, shape, placement, may_overlap)
    if not c["tiles"].size:
        return None
    link, host = design.link, design.host

    def dma(kind: str, regions: int) -> np.ndarray:
        return np.asarray(regions * (link.dma_setup_cycles + c[kind] / design.dma_bytes_per_cycle))

    weights = dma("weights", matrix.GROUPS * kernel.weight_planes)
    activations, out = dma("activations", kernel.activation_planes), dma("out", matrix.GROUPS)
    held = np.where(c["holds_weights"], weights, activations)
    passes = np.where(c["passing"] > 1, weights + activations - held, 0)
    lanes = np.minimum(design.lanes, c["tiles"])
    bursts = np.ceil(c["tiles"] / lanes)
    turns = np.ceil(bursts / c["passing"]) - 1

    protocol = link.poll_cycles + sum(
        writes(design, placement, 1).cycles
        for writes in (phases.register_writes, phases.range_writes)
    )
    own = COLUMNS * c["iterations"] + phases.ROW_DELAY_CYCLES * placement.pes
    awake = np.where(own > phases.SLEEP_SECONDS * design.clock_hz, own / 2, own)
    ends = weights + activations + out + dma("outputs", 1) + bursts * protocol

    # A lane's clocks: in all, those for which it needs a core, and those for which it moves data.
    burst = np.stack([own, awake, 0 * own])

    def beside(moving: np.ndarray) -> np.ndarray:
        return np.asarray(burst + moving - c["double_buffered"] * np.minimum(burst, moving))

    plain = (bursts - 1 - turns) * beside(passes + out)
    whole, driven, moving = ends + burst + plain + turns * beside(held + passes + out)
    dram_share = design.dma_bytes_per_cycle * design.clock_hz / (host.dram_gb_s * 1e9)
    shared = np.maximum(driven / host.cores, moving * dram_share)
    seconds = np.maximum(whole, lanes * shared) / design.clock_hz
    # Small patches overlap more, and the host stages each in full.
    staged_bytes = c["staged_steps"] * (4 * kernel.step_length + 8 * kernel.activation_planes)
    seconds += staged_bytes / host.memory_bytes_per_second(host.cores)
    best = int(np.argmin(seconds))
    height, width, panels = (int(c[name][best]) for name in ("height", "width", "panels"))
    order = bool(c["holds_weights"][best]), bool(c["double_buffered"][best])
    return Tiling(kernel, shape, Tile(height, width, panels, *order))


@lru_cache(maxsize=512)
def _candidates(
    kernel: MatrixKernel, shape: Shape, placement: Placement, may_overlap: bool
) -> dict[str, np.ndarray]:
    """The sizes of every tile that is worth a look and fits, as columns."""
    widths = _even_shares(shape.width)
    patches = [
        (height, width)
        for height in _even_shares(shape.height)
        for width in widths
        if width <= 2 * height <= 4 * width or width == shape.width or height == shape.height
    ]
    patch, panels, holds_weights, buffers = (
        axis.ravel()
        for axis in np.meshgrid(
            range(len(patches)), _even_shares(shape.panels), (0, 1), (1, 2)[: 1 + may_overlap]
        )
    )
    height, width = np.array(patches)[patch].T
    # A Tiling's sizes are plain arithmetic, so it gives them for arrays too.
    tiling = Tiling(kernel, shape, Tile(height, width, panels, False, False))  # type: ignore[arg-type]
    columns = {
        **tiling.region_bytes,
        "height": height,
        "width": width,
        "panels": panels,
        "holds_weights": holds_weights,
        "double_buffered": buffers - 1,
        "tiles": tiling.patches * tiling.grid[2],
        "passing": np.where(holds_weights, tiling.patches, tiling.grid[2]),
        "iterations": tiling.steps * tiling.outputs,
        "staged_steps": tiling.patches * tiling.region_bytes["activations"] // 8,
    }
    fits = np.ones(len(patch), bool)
    for kind, capacity_bytes in capacities_bytes(placement).items():
        copies = 1 if kind in ("steps", "outputs") else buffers
        fits &= copies * tiling.region_bytes[kind] <= capacity_bytes
    if fits.any():  # Small tiles pay the protocol more often, so they serve only to fill the lanes.
        fits &= columns["tiles"] <= max(_ENOUGH_TILES, 8 * columns["tiles"][fits].min())
    return {name: np.broadcast_to(x, fits.shape)[fits].astype(float) for name, x in columns.items()}


def _even_shares(total: int) -> list[int]:
    """Sizes of part that cover a length with little left over."""
    return sorted({-(-total // -(-total // most)) for most in _SIDES})
