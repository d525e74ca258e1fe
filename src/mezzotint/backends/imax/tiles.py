"""A convolution in tiles for the matrix kernels, and a lane's time on them in closed form.

A tile is a patch of pixels by some panels of output channels, and takes one burst. All tiles have
one size, so those at the edges are filled with zeros. A lane holds one operand while the other
passes. With double buffering, the next tile loads and the last one drains while this one executes.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

from mezzotint.backends.imax import phases
from mezzotint.backends.imax.design import Design
from mezzotint.backends.imax.kernels import matrix
from mezzotint.backends.imax.kernels.operands import MatrixKernel
from mezzotint.backends.imax.phases import Tally
from mezzotint.backends.imax.placement import Placement


@dataclass(frozen=True)
class Shape:
    """A convolution's output, and its sums. A linear layer is one column of pixels."""

    height: int
    width: int
    out_channels: int
    in_channels: int
    kernel: int = 1
    stride: int = 1

    @property
    def multiply_adds(self) -> int:
        """Its work, with nothing added for zeros."""
        return self.height * self.width * self.out_channels * self.in_channels * self.kernel**2

    @property
    def panels(self) -> int:
        """Those that cover its output channels."""
        return -(-self.out_channels // matrix.PANEL_CHANNELS)


@dataclass(frozen=True)
class Tile:
    """How a convolution is cut, and in what order."""

    height: int
    width: int
    panels: int
    holds_weights: bool  # while the patches pass, and not the other way round
    double_buffered: bool


@dataclass(frozen=True)
class Tiling:
    """A convolution in tiles, on one kernel."""

    kernel: MatrixKernel
    shape: Shape
    tile: Tile

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """The number of tiles down, across, and through the output channels."""
        s, t = self.shape, self.tile
        return -(-s.height // t.height), -(-s.width // t.width), -(-s.panels // t.panels)

    @property
    def patches(self) -> int:
        """Their number."""
        return self.grid[0] * self.grid[1]

    @property
    def window(self) -> tuple[int, int]:
        """The height and width of the input that a patch reads."""
        s, t = self.shape, self.tile
        return (t.height - 1) * s.stride + s.kernel, (t.width - 1) * s.stride + s.kernel

    @property
    def steps(self) -> int:
        """The inner loop's length."""
        return self.shape.kernel**2 * self.kernel.steps(self.shape.in_channels)

    @property
    def outputs(self) -> int:
        """The outer loop's length."""
        return self.tile.height * self.tile.width * self.tile.panels

    @cached_property
    def region_bytes(self) -> dict[str, int]:
        """The size of one region of each kind, by the start of their names."""
        pixel_bytes = self.kernel.steps(self.shape.in_channels) * matrix.ACTIVATION_STEP_BYTES
        return {
            "steps": self.steps * matrix.OFFSETS_BYTES,
            "outputs": self.outputs * matrix.OFFSETS_BYTES,
            "weights": self.tile.panels * self.steps * matrix.WEIGHT_STEP_BYTES,
            "activations": self.window[0] * self.window[1] * pixel_bytes,
            "out": self.outputs * matrix.OUT_BYTES,
        }

    @property
    def passing(self) -> int:
        """The number of tiles for which one operand is held."""
        return self.patches if self.tile.holds_weights else self.grid[2]

    def share(self, lanes: int) -> list[range]:
        """Consecutive tiles for each lane that gets any."""
        return phases.share(self.patches * self.grid[2], lanes)


def kind_of(region: str) -> str:
    """The start of a region's name, such as "weights" for "weights1.4"."""
    return region.rstrip("0123456789.")


def lane_tallies(
    design: Design, placement: Placement, tiling: Tiling, tiles: range
) -> dict[str, Tally]:
    """What a configured lane spends on these tiles, by phase."""
    kernel, sizes, count = tiling.kernel, tiling.region_bytes, len(tiles)
    regions = {
        "weights": matrix.GROUPS * kernel.weight_planes,
        "activations": kernel.activation_planes,
        "out": matrix.GROUPS,
    }
    held, passing = ("weights", "activations")[:: 1 if tiling.tile.holds_weights else -1]
    # What each tile after the first needs anew, and how many there are like it.
    turn = (held, passing) if tiling.passing > 1 else (held,)
    turns = (tiles.stop - 1) // tiling.passing - tiles.start // tiling.passing
    changes = {turn: turns, (passing,): count - 1 - turns}

    def moves(kinds: tuple[str, ...], times: int = 1) -> list[Tally]:
        return [phases.transfers(design, sizes[k], times * regions.get(k, 1)) for k in kinds]

    tallies = {
        "REGV": [phases.register_writes(design, placement, count)],
        "RANGE": [phases.range_writes(design, placement, count)],
        "LOAD": moves(("steps", "outputs", held, passing)),
        "EXEC": [],
        "DRAIN": moves(("out",), 1 if tiling.tile.double_buffered else count),
    }
    iterations = tiling.steps * tiling.outputs
    if not tiling.tile.double_buffered or count == 1:
        tallies["LOAD"] += [move for kinds, n in changes.items() for move in moves(kinds, n)]
        tallies["EXEC"].append(phases.executions(design, placement, iterations, count))
        return {phase: phases.total(parts) for phase, parts in tallies.items()}

    # The first burst has nothing to drain, and the last has nothing to load.
    second = turn if (tiles.start + 1) % tiling.passing == 0 else (passing,)
    changes[second] -= 1
    overlaps = {(*kinds, "out"): n for kinds, n in changes.items() if n} | {second: 1, ("out",): 1}
    partitions = _partitions(placement)
    for kinds, bursts in overlaps.items():
        cycles = moved_bytes = range_bytes = 0
        for kind in kinds:
            cycles += regions[kind] * phases.dma_cycles(design, sizes[kind])
            moved_bytes += regions[kind] * sizes[kind]
            range_bytes += partitions[kind] * phases.RANGE_BYTES  # each gets a second range
        tallies["EXEC"].append(
            phases.executions(design, placement, iterations, bursts, cycles, moved_bytes)
        )
        tallies["RANGE"].append(phases.writes(design, range_bytes, bursts)._replace(repeats=0))
    return {phase: phases.total(parts) for phase, parts in tallies.items()}


@lru_cache(maxsize=32)
def _partitions(placement: Placement) -> Counter[str]:
    return Counter(kind_of(region.name) for _, _, region in placement.ranges)
