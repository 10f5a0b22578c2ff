"""The simplifier against plain integers, in Python and in the C interpreter."""

import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_ep.ir import sizes
from armnn_ep.ir.guards import Guards, holds
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.runtime.native import ffi, library

OPERATIONS = {
    "+": (operator.add,) * 2,
    "-": (operator.sub,) * 2,
    "*": (operator.mul,) * 2,
    "min": (sizes.minimum, min),
    "max": (sizes.maximum, max),
    "<": (operator.lt,) * 2,
    "//": (operator.floordiv,) * 2,
    "%": (operator.mod,) * 2,
}
DIVISORS = st.sampled_from(
    [2, 3, 4, 6, 8, 12, "m", "n", ("*", "m", "n"), ("*", "n", 4), ("+", "m", 1)]
)


def trees(*names):
    leaves = st.sampled_from(names) | st.integers(-6, 12)

    def branches(children):
        arithmetic = st.tuples(
            st.sampled_from(["+", "+", "-", "*", "min", "max", "<"]), children, children
        )
        strided = st.tuples(st.just("+"), st.tuples(st.just("*"), children, DIVISORS), children)
        return arithmetic | strided | st.tuples(st.sampled_from(["//", "%"]), children, DIVISORS)

    return st.recursive(leaves, branches, max_leaves=6)


def build(tree, names, plain):
    if isinstance(tree, tuple):
        result = OPERATIONS[tree[0]][plain](*(build(side, names, plain) for side in tree[1:]))
        return int(result) if isinstance(result, int) else result
    return names.get(tree, tree)


def symbols(guards, m, n):
    return {
        name: guards.symbol(sizes.Source("size", 0, axis), value, 2, 2**31 - 1)
        for axis, (name, value) in enumerate((("m", m), ("n", n)))
    }


def replay(program, shape):
    extents = ffi.new("int64_t[]", shape)
    inputs = ffi.new("HostTensor[]", [{"shape": extents, "rank": len(shape)}])
    registers = ffi.new("int64_t[]", len(program.registers))
    steps = ffi.new("Instruction[]", [tuple(step) for step in program.registers])
    return (
        registers
        if library.replay_evaluate(ffi.NULL, steps, len(steps), inputs, registers)
        else None
    )


EXTENT = st.integers(2, 9)


@settings(max_examples=1500, deadline=None, derandomize=True)
@given(trees("m", "n", "i", "j", "k"), EXTENT, EXTENT, st.data())
def test_simplifying_keeps_the_value_and_the_bounds(tree, m, n, data):
    names = symbols(Guards(), m, n)
    names |= dict(zip("ijk", sizes.loops([names["m"], names["n"], 4]), strict=True))
    values = {"m": m, "n": n} | {
        name: data.draw(st.integers(0, top - 1)) for name, top in zip("ijk", (m, n, 4), strict=True)
    }
    size, expected = build(tree, names, False), build(tree, values, True)
    assert (
        sizes.hint(Substitution([names[k] for k in "ijk"], [values[k] for k in "ijk"]).size(size))
        == expected
    )
    assert sizes.bounds(size)[0] <= expected <= sizes.bounds(size)[1]


@settings(max_examples=500, deadline=None, derandomize=True)
@given(trees("m", "n"), trees("m", "n"), EXTENT, EXTENT, EXTENT, EXTENT)
def test_a_plan_fits_exactly_where_its_branches_go_the_same_way(
    left, right, m, n, other_m, other_n
):
    guards = Guards()
    a, b = (build(tree, symbols(guards, m, n), False) for tree in (left, right))
    answer, program = holds(a < b), SizeProgram()
    for condition in guards.close():
        program.guard(program.size(condition), "")
    register = program.size(a)
    values = {"m": other_m, "n": other_n}
    registers = replay(program, [other_m, other_n])
    assert (registers is not None) == (
        (build(left, values, True) < build(right, values, True)) == answer
    )
    assert registers is None or registers[register] == build(left, values, True)


def test_reshaping_there_and_back_leaves_no_division():
    names = symbols(Guards(), 3, 5)
    shape = (names["m"], names["n"], 12, 32)
    index = sizes.loops(shape)
    assert sizes.unflatten(sizes.flatten(index, shape), shape) == index
    position = sizes.loop(sizes.product(shape))
    assert sizes.flatten(sizes.unflatten(position, shape), shape) == position


def test_overflow_saturates_instead_of_wrapping():
    names, program = symbols(Guards(), 2, 2), SizeProgram()
    register = program.size(names["m"] * names["n"] * 2**40)
    assert replay(program, [2**12, 2**12])[register] == np.iinfo(np.int64).max
