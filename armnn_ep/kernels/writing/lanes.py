"""Vectors as tuples of scalar expressions, as in Larsen and Amarasinghe's SLP vectoriser (2000).

What the lanes have in common becomes vector code, and the rest stays scalar.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from armnn_ep.ir.scalars import (
    Branch,
    Cast,
    Checked,
    Iteration,
    Load,
    Reduction,
    Scalar,
    Select,
)
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.writing import syntax

Lanes: TypeAlias = tuple[Scalar, ...]
Node = TypeVar("Node", bound=Scalar)


def all_of(kind: type[Node], lanes: Lanes) -> list[Node]:
    """The lanes if each is of this kind, and otherwise none."""
    found = [lane for lane in lanes if isinstance(lane, kind)]
    return found if len(found) == len(lanes) else []


def children(lanes: Lanes) -> list[Lanes]:
    """The operands of lanes that are `alike`, as vectors."""
    return list(zip(*(lane.children for lane in lanes), strict=True))


def are_consecutive(offsets: Sequence[Size]) -> bool:
    return all(offset - offsets[0] == position for position, offset in enumerate(offsets))


def alike(lanes: Lanes) -> bool:
    """Whether one vector operation can do the work of all lanes."""
    first = lanes[0]
    if not _share(lanes, lambda lane: lane.op):
        return False
    match first:
        case Load():
            loads = all_of(Load, lanes)
            return _share(loads, lambda v: v.buffer) and are_consecutive([v.offset for v in loads])
        case Branch():
            return _share(all_of(Branch, lanes), lambda lane: lane.condition)
        case Reduction():
            has_loop = _share(all_of(Reduction, lanes), lambda v: (v.function, v.axes, v.extents))
            return has_loop and syntax.has_vector_form(first.function, first.dtype, first.dtype)
        case Iteration():
            return False
        case Checked():
            return _share(all_of(Checked, lanes), lambda lane: (lane.valid, lane.message))
        case Select():
            # A vector mask is as wide as what it compares, and must be as wide as what it picks.
            tests = [lane.condition for lane in all_of(Select, lanes)]
            return len(set(tests)) == 1 or (
                tests[0].op in ("less", "less_equal", "equal", "isnan")
                and _share(tests, lambda test: test.op)
                and all(test.children[0].dtype == first.dtype for test in tests)
            )
    return (
        bool(first.children)
        and _share(lanes, lambda lane: lane.children[0].dtype)
        and syntax.has_vector_form(first.op, first.children[0].dtype, first.dtype)
    )


def gathered_at(lanes: Lanes) -> Lanes:
    """If they load at positions that are worked out from data, those, which may be a vector."""
    if not all(isinstance(lane, Load) and len(lane.operands) == 1 for lane in lanes):
        return ()
    wide = [lane.operands[0] for lane in lanes]
    positions = tuple(each.value if isinstance(each, Cast) else each for each in wide)
    is_arithmetic = len(set(positions)) == len(lanes) and not isinstance(positions[0], Load)
    return positions if is_arithmetic and alike(positions) else ()


def _share(lanes: Sequence[Node], part: Callable[[Node], object]) -> bool:
    return len(set(map(part, lanes))) == 1
