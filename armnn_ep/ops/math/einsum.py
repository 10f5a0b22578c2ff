"""Einsum, as GEMMs of two operands at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, same
from armnn_ep.ir.scalars import Scalar, reduce
from armnn_ep.ir.sizes import Size
from armnn_ep.ir.tensors import Computed, Gemm, Tensor
from armnn_ep.ops.building import broadcast_shape
from armnn_ep.ops.registry import Lowering, operator


class _Term(NamedTuple):
    tensor: Tensor
    labels: Sequence[str]

    def at(self, labels: Sequence[str], index: Sequence[Size]) -> Scalar:
        named = dict(zip(labels, index, strict=True))
        pairs = zip(self.labels, self.tensor.shape, strict=True)
        return self.tensor[[0 if same(extent, 1) else named[label] for label, extent in pairs]]


def _labels(term: str, hidden: int) -> list[str]:
    """The axes under an ellipsis are numbered from the right, so that they broadcast."""
    before, dots, after = term.partition("...")
    return [*before, *(f".{n}" for n in range(hidden * bool(dots), 0, -1)), *after]


def _contracted(terms: Sequence[_Term], kept: Sequence[str], extents: Mapping[str, Size]) -> _Term:
    summed = list(
        dict.fromkeys(label for term in terms for label in term.labels if label not in kept)
    )
    shape, k_shape, both = (
        [extents[n] for n in kept],
        [extents[n] for n in summed],
        [*kept, *summed],
    )
    if len(terms) == 1:
        return _Term(
            Computed(shape, lambda i: reduce("add", k_shape, lambda k: terms[0].at(both, i + k))),
            kept,
        )
    a, b = terms
    if not summed:
        return _Term(Computed(shape, lambda i: a.at(kept, i) * b.at(kept, i)), kept)
    return _Term(
        Gemm(shape, k_shape, lambda i, k: a.at(both, i + k), lambda i, k: b.at(both, i + k)), kept
    )


@operator("Einsum")
def einsum(node: Node) -> Lowering:
    sources, arrow, target = node.attributes["equation"].replace(" ", "").partition("->")
    written = sources.split(",")

    def lower(*operands: Tensor) -> Tensor:
        require(len(written) == len(operands), "the equation does not have a term for each input")
        hidden = [
            x.rank - len(term.replace("...", "")) for x, term in zip(operands, written, strict=True)
        ]
        terms = [
            _Term(x, _labels(term, n)) for x, term, n in zip(operands, written, hidden, strict=True)
        ]
        extents: dict[str, Size] = {}
        for term in terms:
            require(len(term.labels) == term.tensor.rank, "a term does not fit its input's rank")
            for label, extent in zip(term.labels, term.tensor.shape, strict=True):
                (extents[label],) = broadcast_shape((extents.get(label, 1),), (extent,))
        once = sorted(label for label, n in Counter(sources).items() if n == 1 and label.isalpha())
        result = _labels(target if arrow else "..." + "".join(once), max(hidden))
        require(
            len(set(result)) == len(result) and set(result) <= extents.keys(),
            "the result's labels repeat or are unknown",
        )
        while len(terms) > 2:
            needed = {*result, *(label for term in terms[2:] for label in term.labels)}
            kept = [
                label
                for label in dict.fromkeys((*terms[0].labels, *terms[1].labels))
                if label in needed
            ]
            terms[:2] = [_contracted(terms[:2], kept, extents)]
        return _contracted(terms, result, extents).tensor

    return lower
