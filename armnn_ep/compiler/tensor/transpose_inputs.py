"""Gives a GEMM a transposed copy of an input whose layout would have it gather every element.

Other tensors get the layout that their readers want from `choose_layouts`, but an input's is the caller's.
"""

from collections.abc import Callable
from functools import partial

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.rewriting import Rewriter
from armnn_ep.ir.scalars import INT32, Read, Scalar
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Gemm, Input, Materialised, Tensor
from armnn_ep.kernels.target import Target

MIN_READS = 32  # of each element; with fewer, the copy costs more than the gathers

# What reads each copy, by its input and the axis that comes last in it.
Copies = dict[tuple[Tensor, int], Callable[[Index], Scalar]]


def transpose_inputs(graph: TensorGraph, target: Target) -> TensorGraph:
    return graph.with_replacements(partial(_with_copies, target=target, copies={}))


def _with_copies(gemm: Tensor, target: Target, copies: Copies) -> Gemm | None:
    if type(gemm) is not Gemm:
        return None
    a, b = gemm.a, gemm.b
    only_in_b = b.loops - a.loops
    columns = [axis for axis in gemm.axes if sizes.loops_in(axis) & only_in_b]
    if columns and not target.transposes_operands:
        b = _Transposer(gemm, columns[-1], copies)(b)
    if gemm.k and gemm.dtype == INT32 and target.int8_operands:  # A word holds neighbours along K.
        a = _Transposer(gemm, gemm.k[-1], copies)(a)
    if a is gemm.a and b is gemm.b:
        return None

    return Gemm(gemm.shape, gemm.k_shape, partial(gemm.moved, a), partial(gemm.moved, b))


class _Transposer(Rewriter):
    """Reads copies in which this loop runs along memory."""

    def __init__(self, gemm: Gemm, loop: Size, copies: Copies) -> None:
        super().__init__()
        self._work, self._loop, self._copies = sizes.hint(gemm.multiplications), loop, copies

    def rewrite(self, value: Scalar) -> Scalar:
        if not isinstance(value, Read):
            return super().rewrite(value)
        source, index = value.tensor, value.index
        if isinstance(source, Computed) and source.is_view and len(source.reads) == 1:
            viewed = source.at(index)
            return value if (new := self(viewed)) is viewed else new
        if not isinstance(source, Input) or self._work < MIN_READS * sizes.hint(source.count):
            return value
        moved = [axis for axis, i in enumerate(index) if sizes.stride_of(i, self._loop) != 0]
        if len(moved) != 1 or sizes.hint(sizes.product(source.shape[moved[0] + 1 :])) == 1:
            return value
        if (key := (source, moved[0])) not in self._copies:
            self._copies[key] = with_axis_last(*key, source.shape[moved[0]])
        return self._copies[key](index)


def with_axis_last(x: Tensor, axis: int, extent: Size) -> Callable[[Index], Scalar]:
    """Reads a copy by the indices of x. That axis may be longer in it, and repeats its last element."""

    def element(i: Index) -> Scalar:
        place = i[-1] if extent == x.shape[axis] else sizes.minimum(i[-1], x.shape[axis] - 1)
        return x[(*i[:axis], place, *i[axis:-1])]

    copy = Materialised((*x.shape[:axis], *x.shape[axis + 1 :], extent), element)
    return lambda i: copy[(*i[:axis], *i[axis + 1 :], i[axis])]
