"""Matrix products."""

from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import FLOAT32, Scalar
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Product, Tensor
from armnn_ep.ops.building import agreed, broadcast_index, broadcast_shape, stretched, transposed
from armnn_ep.ops.registry import Lowering, operator


def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    require(a.rank > 0 and b.rank > 0, "a scalar cannot be multiplied as a matrix")
    depth = agreed(a.shape[-1], b.shape[-min(b.rank, 2)], "inner sizes")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else ()
    first, last = len(batch), len(batch) + len(rows)
    return Product(
        batch + rows + columns,
        [depth],
        lambda i, k: a[broadcast_index(i[:first], a.shape[:-2], batch) + i[first:last] + k],
        lambda i, k: b[broadcast_index(i[:first], b.shape[:-2], batch) + k + i[last:]],
    )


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
        product = matrix_product(a, b)

        def element(i: Index) -> Scalar:
            value = _times(product[i], alpha)
            return value + _times(stretched(c, i, product.shape), beta) if c and beta else value

        return Computed(product.shape, element)

    return lower
