"""From a graph to steps of the C++ core's kernels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mezzotint import _core
from mezzotint.backends.reference.backend import plain_step
from mezzotint.blocks.dtypes import DType
from mezzotint.graph import ops
from mezzotint.graph.fusion import Chain, fuse
from mezzotint.graph.graph import Graph, Node, Tensor
from mezzotint.graph.nesting import find_nesting
from mezzotint.plan.memory import plan_memory, scratch
from mezzotint.plan.plan import Plan, Step

# A convolution prepares this much input at a time, which a last-level cache can hold.
BAND_BYTES = 8 << 20

_POINTWISE = ops.Conv(kernel=1, stride=1, padding=(0, 0, 0, 0), groups=1, transposed=False)


def lower(graph: Graph, types: Mapping[str, DType], band_bytes: int = BAND_BYTES) -> Plan:
    """Fuse the graph, choose bands and plan memory. The plan suits any processor."""
    steps = []
    for chain in fuse(graph):
        if "product" in chain.nodes:
            steps.append(_convolution(chain, types, band_bytes))
        elif "alone" not in chain.nodes or isinstance(chain.last.op, ops.Copy):
            multiply = isinstance(chain.last.op, ops.Multiply)
            steps.append(_chain_step(chain, chain.last, "Elementwise", multiply=multiply))
        elif not isinstance(chain.last.op, ops.Concat | ops.Slice):
            steps.append(_alone(chain.last))
    return plan_memory(graph, steps, types, find_nesting(graph))


def _convolution(chain: Chain, types: Mapping[str, DType], band_bytes: int) -> Step[Tensor]:
    node = chain.nodes["product"]
    conv = node.op if isinstance(node.op, ops.Conv) else _POINTWISE
    height, width = _image_size(node.output)
    channels, type_id = chain.source.channels, types[node.parameters["weight"].name].ggml_id

    def scratch_bytes(rows: int) -> int:
        return _core.convolution_scratch_bytes(
            rows, width, conv.kernel, conv.stride, conv.transposed, channels, type_id
        )

    bands = -(-scratch_bytes(height) // band_bytes)
    band_rows = -(-height // bands)
    step = _chain_step(
        chain,
        node,
        "Conv",
        after=_activation(chain, "after"),
        out_width=width,
        first_row=0,
        kernel=conv.kernel,
        stride=conv.stride,
        pad_top=conv.padding[0],
        pad_left=conv.padding[1],
        groups=conv.groups,
        transposed=conv.transposed,
        band_rows=band_rows,
    )
    return _with_scratch(step, scratch_bytes(band_rows))


def _chain_step(chain: Chain, main: Node, kernel: str, /, **settings: Any) -> Step[Tensor]:
    """A step that reads the chain's source through its affine, activation and upsampling."""
    operands = {"source": chain.source, "out": chain.last.output}
    if "affine" in chain.nodes:
        operands["affine"] = chain.nodes["affine"].inputs[1]
    if chain.other is not None:
        operands["other"] = chain.other
    upsample = chain.nodes.get("upsample")
    reading = {
        "before": _activation(chain, "before"),
        "stored_width": _image_size(chain.source)[1],
        "upsampled": upsample is not None,
        "size": _image_size(upsample.output if upsample else chain.source),
    }
    return replace(
        plain_step(main),
        kernel=kernel,
        operations=tuple(node.name for node in chain.nodes.values()),
        operands=operands,
        settings=reading | settings,
    )


def _alone(node: Node) -> Step[Tensor]:
    step, x = plain_step(node), node.inputs[0]
    if isinstance(node.op, ops.GroupStatistics):
        return _with_scratch(step, _core.statistics_scratch_bytes(x.rows, x.channels))
    return step


def _with_scratch(step: Step[Tensor], size_bytes: int) -> Step[Tensor]:
    return replace(step, operands={**step.operands, "scratch": scratch(size_bytes)})


def _activation(chain: Chain, role: str) -> str:
    op = chain.nodes[role].op if role in chain.nodes else None
    return op.kind if isinstance(op, ops.Activation) else "none"


def _image_size(tensor: Tensor) -> tuple[int, int]:
    """Height and width. A sequence is one column of pixels."""
    return tensor.shape[0], tensor.rows // tensor.shape[0]
