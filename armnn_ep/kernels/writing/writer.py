"""Turns expressions, and vectors of them, into statements."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from armnn_ep.ir import sizes
from armnn_ep.ir.functions import Reducer
from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nests import Store
from armnn_ep.ir.plans.plan import ErrorWord
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import (
    INT64,
    AssumeFinite,
    AssumeHalfRange,
    Bitcast,
    Branch,
    Call,
    Cast,
    Checked,
    Const,
    Iteration,
    Load,
    Param,
    Placeholder,
    Reduction,
    Select,
    SizeValue,
    identity,
)
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.kernel import Bits, Fault, Integer
from armnn_ep.kernels.long_sums import RUN, is_long
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes, alike, are_consecutive, children, gathered_at
from armnn_ep.kernels.writing.scopes import ScopeWriter


class Writer(ScopeWriter):
    def placeholders(self, dtype: DType, width: int) -> Lanes:
        """Stand-ins for a template's variable, to `assume`. What uses them stays in this scope."""
        anchor = self.variable(2, "0")
        return tuple(Placeholder(dtype, lane, (anchor,)) for lane in range(width))

    def assume(self, lanes: Lanes, name: str) -> None:
        """Says that a C variable of this scope holds these values."""
        self._scopes[-1].names[lanes] = name
        for position, value in enumerate(lanes):
            self._scopes[-1].names[value,] = syntax.lane(name, position, len(lanes))

    def value(self, lanes: Lanes) -> str:
        first, width = lanes[0], len(lanes)
        if width > 1 and all(lane is first for lane in lanes):
            return f"({syntax.type_name(first.dtype, width)})({self.value((first,))})"
        if width == 1 and isinstance(first, Const):
            return syntax.literal(first)
        loops = sizes.NO_LOOPS.union(*(lane.loops for lane in lanes))
        is_safe = width == 1 and isinstance(first, Param)
        return self._once(lanes, loops, is_safe, lambda: self._write(lanes))

    def _write(self, lanes: Lanes) -> str:
        first, width = lanes[0], len(lanes)
        type_name = syntax.type_name(first.dtype, width)
        if width > 1 and not alike(lanes):
            if positions := gathered_at(lanes):
                self.assume(positions, self.value(positions))
            text = f"({type_name})({', '.join(self.value((lane,)) for lane in lanes)})"
        elif isinstance(first, Branch):
            return self._branch(first, lanes, type_name)
        elif isinstance(first, Reduction):
            return self._reduction(first, lanes, type_name)
        elif isinstance(first, Iteration):
            return self._iteration(first, type_name)
        else:
            text = self._expression(lanes)
        return self.declare(f"const {type_name}", text)

    def _expression(self, lanes: Lanes) -> str:
        first, width, name = lanes[0], len(lanes), self.signature.name
        match first:
            case Call():
                return self._call(lanes)
            case Load(buffer=buffer, offset=offset):
                aligned = sizes.is_multiple(offset, width)
                return syntax.load(name(buffer), self.size(offset), buffer.dtype, width, aligned)
            case SizeValue(size=size):
                return name(Integer(size, 8)) if first.dtype == INT64 else self.size(size)
            case Param():
                bits = name(Bits(first.bits))
                return f"as_float({bits})" if first.dtype.kind == "f" else bits
            case Select():
                conditions, *sides = children(lanes)
                then, otherwise = map(self.value, sides)
                return f"{self._mask(conditions)} ? {then} : {otherwise}"
        return self._wrapper(lanes)

    def _wrapper(self, lanes: Lanes) -> str:
        """A node that converts or tests one value."""
        first, width, name = lanes[0], len(lanes), self.signature.name
        value = self.value(children(lanes)[0])
        match first:
            case Cast():
                return syntax.cast(value, first.value.dtype, first.dtype, width)
            case Bitcast():
                return f"as_{syntax.type_name(first.dtype, width)}({value})"
            case Checked():
                valid = self.value((first.valid,))
                report = f"atomic_max({name(ErrorWord())}, {name(Fault(first.message))});"
                self.line(f"if (!{valid}) {report}")
                return f"{valid} ? {value} : ({syntax.type_name(first.dtype, width)})1"
            case AssumeFinite():
                self.signature.assumes = True
                fails = f"{'any' * (width > 1)}(!isfinite({value}))"
                self.line(f"refuted |= {fails} ? {Speculation.FINITE:d} : 0;")
                return value
        assert isinstance(first, AssumeHalfRange)
        self._track_largest(value, width, self.signature.largest(first.role))
        return value

    def _track_largest(self, value: str, width: int, largest: str) -> None:
        # Zero times infinity is NaN, which fmax drops.
        top = f"fabs({value}) + 0 * {value}"
        while width > 1:
            vector = self.declare(f"const float{width}", top)
            top, width = f"fmax({vector}.lo, {vector}.hi)", width // 2
        self.line(f"{largest} = fmax({largest}, {top});")

    def _call(self, lanes: Lanes) -> str:
        first = lanes[0]
        assert isinstance(first, Call)
        if first.function in syntax.PRELUDES:
            self.signature.include(syntax.PRELUDES[first.function])
        operands = list(map(self.value, children(lanes)))
        return syntax.function(first.function, first.arguments[0].dtype, operands, len(lanes))

    def _mask(self, conditions: Lanes) -> str:
        is_uniform = len(set(conditions)) == 1
        return self.value(conditions[:1]) if is_uniform else f"({self._call(conditions)})"

    def _branch(self, first: Branch, lanes: Lanes, type_name: str) -> str:
        then, otherwise = children(lanes)
        is_plain = len(set(otherwise)) == 1 and isinstance(first.otherwise, Const)
        result = self.declare(type_name, syntax.literal(first.otherwise) if is_plain else "0")

        def assign(side: Lanes) -> None:
            self.line(f"{result} = {self.value(side)};")

        other = None if is_plain else lambda: assign(otherwise)
        self.either(self.size(first.condition), lambda: assign(then), other)
        return result

    def _iteration(self, value: Iteration, type_name: str) -> str:
        state = self.declare(type_name, self.value((value.start,)))
        with self.repeat(value.steps, loop=value.axes[0]):
            self.assume((value.state,), state)
            self.line(f"{state} = {self.value((value.next,))};")
        return state

    def _reduction(self, first: Reduction, lanes: Lanes, type_name: str) -> str:
        function, axes, extents, dtype = first.function, first.axes, first.extents, first.dtype
        (terms,) = children(lanes)
        result = self.declare(type_name, syntax.literal(identity(function, dtype)))

        def nest(level: int, carry: str = "") -> None:
            if level == len(axes):
                return self.accumulate(result, function, terms)
            extent, inner = extents[level], sizes.product(extents[level + 1 :])
            # The innermost loop that makes the sum long does the carrying.
            if carry and is_long(extent * inner, dtype) and not is_long(inner, dtype):
                run = RUN // max(sizes.bounds(inner)[1], 1)
                with self.repeat_in_runs(axes[level], extent, run, carry):
                    nest(level + 1)
            else:
                with self.repeat(extent, loop=axes[level], taps=inner):
                    nest(level + 1, carry)

        with self.summing(result, type_name, function, dtype, sizes.product(extents)) as carry:
            nest(0, carry)
        return result

    @contextmanager
    def summing(
        self, name: str, type_name: str, function: Reducer, dtype: DType, terms: Size
    ) -> Iterator[str]:
        """Gives the statement that carries an accumulator, which is empty unless it needs one."""
        if function != "add" or not is_long(terms, dtype):
            yield ""
            return
        total = self.declare(type_name, "0")
        yield f"CARRY({type_name}, {total}, {total}, {name})"
        self.line(f"{name} += {total};")

    def accumulate(self, name: str, function: Reducer, lanes: Lanes) -> None:
        dtype = lanes[0].dtype
        if function == "add" and dtype.kind == "f" and all(lane.op == "multiply" for lane in lanes):
            term = self._call(lanes)  # in one statement, so that it may become a fused multiply-add
        else:
            term = self.value(lanes)
        self.line(f"{name} = {syntax.function(function, dtype, [name, term], len(lanes))};")

    def store(self, stores: Sequence[Store]) -> None:
        first, width, dtype = stores[0], len(stores), stores[0].buffer.dtype
        value = self.value(tuple(store.value for store in stores))
        pointer = self.signature.name(first.buffer, writes=True)
        lanes = [syntax.lane(f"({value})", position, width) for position in range(width)]
        if first.min_max:
            self.signature.min_max = self.signature.name(first.min_max, writes=True)
            for lane in lanes:
                self.line(f"widen(&min_max, {lane});")
        if are_consecutive([store.offset for store in stores]):
            aligned = sizes.is_multiple(first.offset, width)
            self.line(syntax.store(pointer, self.size(first.offset), value, dtype, width, aligned))
            return
        for lane, store in zip(lanes, stores, strict=True):
            self.line(syntax.store(pointer, self.size(store.offset), lane, dtype, 1, True))
