"""Works out from a score's expression which keys a causal, window or length mask leaves visible."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import AttentionNest, Domain
from armnn_ep.ir.rewriting import Replacement, Substitution
from armnn_ep.ir.scalars import (
    BOOL,
    INT32,
    INT64,
    Branch,
    Call,
    Cast,
    Const,
    Load,
    Scalar,
    Select,
    SizeValue,
    call,
    constant,
    position,
    scalar,
)
from armnn_ep.ir.sizes import Index, Operation, Size

FAR = 2**40  # beyond every position


class _Margin(NamedTuple):
    """An integer that hides the score where it is negative. Elsewhere `test` equals `passed`."""

    value: Scalar
    test: Scalar
    passed: Scalar


def visible_keys(
    nest: AttentionNest, batch: Size, first_row: Size, last_row: Size
) -> tuple[Size, Size]:
    """A start and an end, outside which all these rows' scores are minus infinity."""
    return _keys(nest, batch, first_row, last_row, for_all=False)[:2]


def unmasked_keys(
    nest: AttentionNest, batch: Size, first_row: Size, last_row: Size
) -> tuple[Size, Size, Scalar]:
    """A start and an end, and a simpler score that is right between them for all these rows."""
    start, end, margins = _keys(nest, batch, first_row, last_row, for_all=True)
    return start, end, Replacement({each.test: each.passed for each in margins})(nest.a)


def _keys(
    nest: AttentionNest, batch: Size, first_row: Size, last_row: Size, for_all: bool
) -> tuple[Size, Size, list[_Margin]]:
    """The keys that some of these rows see, or all of them, and the margins that say so."""
    keys, rows, used = nest.k.count, nest.rows, list[_Margin]()
    start: Size = 0
    end = keys
    if not nest.k:
        return start, end, used
    lowest, highest = _corners(rows, first_row, last_row)
    for margin in _margins(nest.a):
        along_keys, *slopes = (_slope(margin.value, loop) for loop in (nest.k + rows).loops)
        if along_keys not in (1, -1) or None in slopes:
            continue
        ends = zip(slopes, lowest, highest, strict=True)
        corner = (high if ((slope or 0) > 0) != for_all else low for slope, low, high in ends)
        index = (*nest.batch.at(batch), *corner, 0)
        at_first_key = Substitution((nest.batch + rows + nest.k).loops, index)(margin.value)
        if along_keys == 1:
            start = sizes.maximum(start, position(-at_first_key, keys + 1))
        else:
            end = sizes.minimum(end, position(at_first_key + 1, keys + 1))
        used.append(margin)
    return start, end, used


def is_masked(score: Scalar) -> bool:
    return any(True for _ in _margins(score))


def _corners(rows: Domain, first: Size, last: Size) -> tuple[Index, Index]:
    """The least and the greatest position of each loop, from one row to another."""
    lowest, highest = [], []
    is_within: Size = 1  # one step of the loops outside
    for low, high, extent in zip(rows.at(first), rows.at(last), rows.extents, strict=True):
        lowest.append(is_within * low)
        highest.append(extent - 1 - is_within * (extent - 1 - high))
        is_within *= sizes.equal(low, high)
    return tuple(lowest), tuple(highest)


def _margins(score: Scalar) -> Iterator[_Margin]:
    match score:
        case Cast() if score.is_exact:
            yield from _margins(score.value)
        case Call(function="add"):  # a mask of zeros and minus infinities, as PyTorch exports it
            for term in score.arguments:
                yield from _margins(term)
        case Select() if score.then.literal == -math.inf:
            yield from _comparisons(score.condition, True)
            yield from _margins(score.otherwise)
        case Select() if score.otherwise.literal == -math.inf:
            yield from _comparisons(score.condition, False)
            yield from _margins(score.then)
        case Branch() if score.then.literal == -math.inf:
            test = sizes.sole_atom(score.condition)
            if isinstance(test, Operation) and test.operator == "negative":
                yield _Margin(scalar(test.left, INT64), score, score.otherwise)


def _comparisons(condition: Scalar, truth: bool) -> Iterator[_Margin]:
    """Those that give the condition this truth where they are negative."""
    match condition:
        case Call(function="bitwise_or" | "bitwise_and") if condition.dtype == BOOL:
            for part in condition.arguments if truth == (condition.op == "bitwise_or") else ():
                yield from _comparisons(part, truth)
        case Call(function="less" | "less_equal", arguments=[a, b]) if a.dtype.kind == "i":
            margin = _bounded(a) - _bounded(b) - int(condition.function == "less_equal")
            yield _Margin(margin if truth else -1 - margin, condition, constant(not truth, BOOL))
        case Call(function="bitwise_xor", arguments=[negated, Const(literal=True)]):
            yield from _comparisons(negated, not truth) if negated.dtype == BOOL else ()
        case Call(function="equal", arguments=[tested, Const(literal=0)]):
            yield from _comparisons(tested, not truth)
        case Cast() if condition.dtype == BOOL or condition.is_exact:
            yield from _comparisons(condition.value, truth)
        case Select(then=Const(literal=then), otherwise=Const(literal=otherwise)):
            for side, value in ((True, then), (False, otherwise)):
                if bool(value) == truth:
                    yield from _comparisons(condition.condition, side)


def _bounded(side: Scalar) -> Scalar:
    """A length may be the largest integer, with which a margin would wrap around."""
    if side.dtype == INT64 and (isinstance(side, Load) or abs(side.literal or 0) > FAR):
        return call("minimum", call("maximum", side, -FAR), FAR)
    return side.cast(INT64)


def _slope(value: Scalar, loop: Size) -> int | None:
    """How far an integer moves when the loop moves by one; None unless that is a fixed number."""
    if not value.loops & sizes.loops_in(loop):
        return 0
    match value:
        case SizeValue():
            return step if isinstance(step := sizes.stride_of(value.size, loop), int) else None
        case Cast() if value.dtype in (INT32, INT64) and value.value.dtype in (INT32, INT64):
            return _slope(value.value, loop)
        case Call(function="add" | "subtract") if value.dtype.itemsize >= 4:
            a, b = (_slope(part, loop) for part in value.arguments)
            if a is not None and b is not None:
                return a + b if value.function == "add" else a - b
    return None
