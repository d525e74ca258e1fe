"""A Plan: everything that a device decided about one graph, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from mezzotint.blocks.dtypes import DType

Operand = TypeVar("Operand")


@dataclass(frozen=True)
class View:
    """A strided array within the arena of one memory space."""

    space: str
    offset_bytes: int
    shape: tuple[int, ...]
    strides_bytes: tuple[int, ...]
    dtype: str  # NumPy's name for it; bf16 is uint16


@dataclass(frozen=True)
class Step(Generic[Operand]):
    """One call of a kernel. Operands are graph tensors until memory is planned, then views.

    It writes the operand "out", may use "scratch", and reads the others.
    """

    name: str
    kernel: str
    operations: tuple[str, ...]  # the graph nodes that it covers
    operands: Mapping[str, Operand]
    weights: Mapping[str, str]  # parameter names, by role
    settings: Mapping[str, Any]  # numbers, strings and tuples of them
    multiply_adds: int
    reason: str = ""  # why it stays on the host, on a device that has an accelerator


@dataclass(frozen=True)
class Plan:
    """The steps of one stage, in order. Running a plan decides nothing."""

    stage: str
    steps: tuple[Step[View], ...]
    inputs: Mapping[str, View]
    output: View
    arenas_bytes: Mapping[str, int]  # by memory space, scratch included
    weight_types: Mapping[str, DType]
    thread_bytes: int = 0  # the most that each of the host's threads holds besides

    @property
    def multiply_adds(self) -> int:
        """The work of one run."""
        return sum(step.multiply_adds for step in self.steps)
