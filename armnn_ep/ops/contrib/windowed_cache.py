"""GroupQueryAttention's `sliding_window_cache`: a cache that keeps only the latest positions."""

from collections.abc import Callable, Sequence
from functools import partial

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, require
from armnn_ep.ir.scalars import INT32, INT64, Scalar, call, checked, position, scalar, where
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import filled, reshaped
from armnn_ep.ops.registry import Lowering

PAST, BIAS = 3, 10  # the inputs past_key and attention_bias


def with_windowed_cache(node: Node, attend: Callable[..., Sequence[Tensor]]) -> Lowering:
    """Until it is full, it is the plain cache that `attend` takes.

    From then on, a step goes to a longer copy whose first row counts as position 0, and the rows
    that stay are moved back.
    """
    window = node.attributes.get("local_window_size", -1)
    if window < 1 or not node.input(PAST) or node.input(BIAS):
        raise Unsupported("sliding_window_cache needs a window and a past, and takes no bias")

    def lower(
        query: Tensor, key: Tensor | None, value: Tensor | None,
        past_key: Tensor, past_value: Tensor, last: Tensor, longest: Tensor, *rest: Tensor | None,
    ) -> Sequence[Tensor]:  # fmt: skip
        require(query.rank == 3 and past_key.rank == 4, "the query or the past has the wrong rank")
        tensors, capacity = (query, key, value, past_key, past_value), past_key.shape[2]
        (batch, count, _), total = query.shape, sizes_of(reshaped(longest, [1]))[0]
        require(capacity >= window, "the cache is shorter than local_window_size")
        require(sizes.equal(key.shape[1], count) if key else 1, "each query needs a key")
        if holds(total <= capacity):
            return attend(*tensors, last, longest, *rest)
        ends, stride = reshaped(last, [batch]), capacity - window + 1

        def evicted(length: Scalar) -> Scalar:
            """How many of so many positions are gone. They go `stride` at a time."""
            excess = call("maximum", length - capacity, 0)
            return call("divide", excess + (stride - 1), stride) * scalar(stride, INT32)

        def first(row: Size) -> Scalar:
            """The first query's position. A first prompt may be padded on the right."""
            valid = (ends[row] >= 0) & (ends[row] < total)
            start = call("maximum", ends[row] + 1 - count, 0)
            return checked(start, valid, f"{node.label}: seqlens_k is out of range")

        def gone(row: Size) -> Scalar:
            return evicted(first(row))

        cos, sin, given, bias, sinks = (*rest, *[None] * 5)[:5]
        if given and holds(total > count):
            positions = given
        else:
            positions = Computed(
                (batch, count), lambda i: (given[0, 0] if given else first(i[0]).cast(INT64)) + i[1]
            )
        y, *longer = attend(
            *tensors,
            Computed([batch], lambda i: first(i[0]) - gone(i[0]) + (count - 1)),
            filled((), capacity + count, INT32),
            cos, sin, positions, bias, sinks,
        )  # fmt: skip

        def kept(cache: Tensor, i: Index) -> Scalar:
            absolute = evicted(ends[i[0]] + 1) + i[2]
            row = position(absolute - gone(i[0]), cache.shape[2])
            return where(absolute <= ends[i[0]], cache[i[0], i[1], row, i[3]], 0)

        return [y, *(Computed(past_key.shape, partial(kept, cache)) for cache in longer)]

    return lower
