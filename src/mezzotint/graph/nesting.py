"""Turning concatenations and slices into places in memory, so that they cost nothing."""

from mezzotint.graph import ops
from mezzotint.graph.graph import Graph, Tensor

# For each tensor that is a range of a wider one's channels: that tensor, and the first channel.
Nesting = dict[Tensor, tuple[Tensor, int]]


def find_nesting(graph: Graph) -> Nesting:
    """Put each part of a concatenation within its result, and each slice within its source."""
    nesting: Nesting = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.Slice):
            nesting[node.output] = node.inputs[0], node.op.first
        elif isinstance(node.op, ops.Concat):
            first = 0
            for part in node.inputs:
                nesting[part] = node.output, first
                first += part.channels
    return nesting


def outermost(tensor: Tensor, nesting: Nesting) -> tuple[Tensor, int]:
    """The tensor that owns this one's memory, and this one's first channel in it."""
    first = 0
    while tensor in nesting:
        tensor, offset = nesting[tensor]
        first += offset
    return tensor, first
