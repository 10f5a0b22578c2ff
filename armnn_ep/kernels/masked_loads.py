"""Vector loads for windows at an edge, where only some lanes are inside the tensor.

All lanes are loaded and then masked. A CPU has no other way to keep such a loop in vectors.
"""

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT32, Branch, Const, Load
from armnn_ep.ir.sizes import Operation, Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.lanes import Lanes, alike, all_of, children
from armnn_ep.kernels.writer import Writer


class MaskingWriter(Writer):
    def _write(self, lanes: Lanes) -> str:
        branches = all_of(Branch, lanes)
        if not branches or alike(lanes):
            return super()._write(lanes)
        (inside, outside), width = children(lanes), len(lanes)
        load, padding = inside[0], outside[0]
        is_plain = isinstance(padding, Const) and len(set(outside)) == 1 and alike(inside)
        if not (isinstance(load, Load) and load.buffer.dtype == FLOAT32 and is_plain):
            return super()._write(lanes)
        if not (mask := self._mask_of([branch.condition for branch in branches])):
            return super()._write(lanes)
        type_name = syntax.type_name(FLOAT32, width)
        result = self.declare(type_name, "0")

        def masked() -> None:
            padded = f"({type_name})({syntax.literal(padding)})"
            self.line(f"{result} = {mask} ? {self.value(inside)} : {padded};")

        def lane_by_lane() -> None:
            self.line(f"{result} = {Writer._write(self, lanes)};")

        start, end = self.size(load.offset), self.size(load.buffer.count)
        self.either(f"{start} >= 0 && {start} <= {end} - {width}", masked, lane_by_lane)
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
