"""Keeps a CPU's loop in vectors at an edge, where only some lanes may be inside the tensor.

A plain load reads all lanes and masks them. Other work is done as a vector if all lanes are inside.
"""

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT32, Branch, Const, Load
from armnn_ep.ir.sizes import Operation, Size
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.lanes import Lanes, alike, all_of, children
from armnn_ep.kernels.writing.writer import Writer


def writer_for(target: Target) -> Writer:
    return _MaskingWriter() if target.is_serial else Writer(target.most_unrolled_taps)


class _MaskingWriter(Writer):
    def _write(self, lanes: Lanes) -> str:
        branches = all_of(Branch, lanes)
        if not branches or alike(lanes):
            return super()._write(lanes)
        (inside, outside), width = children(lanes), len(lanes)
        is_padded = isinstance(outside[0], Const) and len(set(outside)) == 1 and alike(inside)
        if not (is_padded and (mask := self._mask_of([each.condition for each in branches]))):
            return super()._write(lanes)
        type_name, first = syntax.type_name(lanes[0].dtype, width), inside[0]
        if isinstance(first, Load) and first.buffer.dtype == FLOAT32:
            self.signature.include("kernels/preludes/edge_loads")
            start, count = self.size(first.offset), self.size(first.buffer.count)
            load = f"load_at_edge{width}({self.signature.name(first.buffer)}, {start}, {count})"
            padding = f"({type_name})({syntax.literal(outside[0])})"
            return self.declare(f"const {type_name}", f"{mask} ? {load} : {padding}")
        result = self.declare(type_name, "0")
        self.either(
            f"all({mask})",
            lambda: self.line(f"{result} = {self.value(inside)};"),
            lambda: self.line(f"{result} = {Writer._write(self, lanes)};"),
        )
        return result

    def _mask_of(self, conditions: list[Size]) -> str | None:
        """If they are conjunctions of comparisons that differ between lanes only by constants."""
        lanes: list[dict[Size, int]] = []
        for condition in conditions:
            tests = [a for a in sizes.atoms(condition) if isinstance(a, Operation)]
            if condition != sizes.product(sizes.negative(test.left) for test in tests):
                return None
            shifts = [sizes.terms(test.left).get((), 0) for test in tests]
            lanes.append({test.left - n: n for test, n in zip(tests, shifts, strict=True)})
            if len(lanes[-1]) < len(tests):
                return None
        vector, parts = f"(int{len(lanes)})", []
        for size in dict.fromkeys(size for lane in lanes for size in lane):
            limits = (str(-lane[size]) if size in lane else "INT_MAX" for lane in lanes)
            parts.append(f"({vector}({self.size(size)}) < {vector}({', '.join(limits)}))")
        return f"({' & '.join(parts)})"
