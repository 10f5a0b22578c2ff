"""MatMul, Gemm and Det."""

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.procedures import Procedure
from armnn_ep.ir.scalars import (
    FLOAT32,
    INT32,
    Scalar,
    arithmetic_type,
    choose,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Gemm, Tensor
from armnn_ep.ops.building import agreed, broadcast_index, broadcast_shape, stretched, transposed
from armnn_ep.ops.registry import Lowering, operator


def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    require(a.rank > 0 and b.rank > 0, "a scalar cannot be multiplied as a matrix")
    k_size = agreed(a.shape[-1], b.shape[-min(b.rank, 2)], "inner sizes")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else ()
    first, last = len(batch), len(batch) + len(rows)

    def a_at(i: Index, k: Index) -> Scalar:
        return a[broadcast_index(i[:first], a.shape[:-2], batch) + i[first:last] + k]

    def b_at(i: Index, k: Index) -> Scalar:
        return b[broadcast_index(i[:first], b.shape[:-2], batch) + k + i[last:]]

    if k_size == 1:  # an outer product
        return Computed(batch + rows + columns, lambda i: a_at(i, (0,)) * b_at(i, (0,)))
    return Gemm(batch + rows + columns, [k_size], a_at, b_at)


@operator("MatMul")
def matmul(node: Node) -> Lowering:
    return matrix_product


def _times(value: Scalar, factor: float) -> Scalar:
    if value.dtype.kind == "f" or factor.is_integer():
        return value * factor
    return (value.cast(FLOAT32) * factor).cast(value.dtype)


@operator("Gemm", since=7)
def gemm(node: Node) -> Lowering:
    alpha, beta = node.attributes.get("alpha", 1.0), node.attributes.get("beta", 1.0)

    def lower(a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        require(a.rank == b.rank == 2, "A and B must be matrices")
        a, b = (
            transposed(x, (1, 0)) if node.attributes.get(f"trans{n}") else x
            for x, n in ((a, "A"), (b, "B"))
        )
        ab = matrix_product(a, b)

        def element(i: Index) -> Scalar:
            value = _times(ab[i], alpha)
            return value + _times(stretched(c, i, ab.shape), beta) if c and beta else value

        return Computed(ab.shape, element)

    return lower


@operator("Det")
def det(node: Node) -> Lowering:
    """Gaussian elimination with partial pivoting. A swap negates one row, which keeps the sign."""

    def lower(x: Tensor) -> Tensor:
        require(x.rank >= 2, "the input must have rank 2 or more")
        batch, size = x.shape[:-2], agreed(x.shape[-1], x.shape[-2], "the sides")
        # A round reads one half and writes the other. The extra row holds the pivot's number.
        work = Procedure((2, *batch, size + 1, size), arithmetic_type(x.dtype))
        work.each(x.shape, lambda i: ((0, *i), x[i]))
        with work.repeat(size) as column:

            def at(matrix: Index, row: Size, across: Size) -> Scalar:
                return work[(column % 2, *matrix, row, across)]

            def pivot(matrix: Index) -> Scalar:
                def height(row: Size) -> Scalar:
                    return choose(row >= column, abs(at(matrix, row, column)), -1)

                tallest = reduce("maximum", [size], lambda k: height(k[0]))
                return reduce(
                    "maximum",
                    [size],
                    lambda k: where(height(k[0]).equals(tallest), scalar(k[0], INT32), column),
                )

            def eliminated(matrix: Index, row: Size, across: Size) -> Scalar:
                best = position(at(matrix, size, 0), size)

                def swapped(j: Size) -> Scalar:
                    return choose(
                        sizes.equal(row, best), -at(matrix, column, j), at(matrix, row, j)
                    )

                top, lead = at(matrix, best, across), at(matrix, best, column)
                below = swapped(across) - where(lead.equals(0), 0, swapped(column) / lead * top)
                return choose(
                    row < column, at(matrix, row, across), choose(row > column, below, top)
                )

            work.each(batch, lambda i: ((column % 2, *i, size, 0), pivot(i)))
            work.each(x.shape, lambda i: ((1 - column % 2, *i), eliminated(i[:-2], *i[-2:])))
        return Computed(
            batch,
            lambda i: reduce("multiply", [size], lambda k: work[(size % 2, *i, *k, *k)]).cast(
                x.dtype
            ),
        )

    return lower
