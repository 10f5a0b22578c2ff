"""The two loss operators."""

from collections.abc import Sequence

from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import INT64, Scalar, constant, where
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import expect_shape, pointwise, reduced, replaced, reshaped
from armnn_ep.ops.indexing.gathers import gathered
from armnn_ep.ops.nn.normalisation import softmax
from armnn_ep.ops.registry import Lowering, choice, operator


@operator("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(node: Node) -> Lowering:
    reduction, ignored = (
        choice(node, "reduction", "mean", "sum", "none"),
        node.attributes.get("ignore_index"),
    )

    def lower(x: Tensor, labels: Tensor, weights: Tensor | None = None) -> Sequence[Tensor]:
        require(x.rank >= 2, "the input must have a class axis")
        expect_shape(labels, replaced(x.shape, 1), "the labels")
        if weights:
            expect_shape(weights, x.shape[1:2], "the weights")
        if node.op_type == "SoftmaxCrossEntropyLoss":
            x = softmax(x, [1], logarithm=True)

        def term(i: Index, with_score: bool) -> Scalar:
            def read(at: Index) -> Scalar:
                weight = weights[at] if weights else constant(1, x.dtype)
                return -x[i[:1] + at + i[1:]] * weight if with_score else weight

            label = labels[i].cast(INT64)
            if ignored is None:
                return gathered(node, [label], x.shape[1:2], read)
            return where(
                label.equals(ignored),
                0,
                gathered(node, [where(label.equals(ignored), 0, label)], x.shape[1:2], read),
            )

        def total(terms: Tensor) -> Tensor:
            return reshaped(reduced(terms, range(terms.rank), "add"), ())

        each = Computed(labels.shape, lambda i: term(i, True))
        if reduction == "mean":
            return pointwise(
                Scalar.__truediv__,
                total(each),
                total(Computed(labels.shape, lambda i: term(i, False))),
            ), x
        return each if reduction == "none" else total(each), x

    return lower
