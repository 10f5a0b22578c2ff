"""What follows a GEMM before its result is stored."""

from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import GatedNest, GemmNest
from armnn_ep.ir.rewriting import Replacement
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.writing import syntax
from armnn_ep.kernels.writing.writer import Writer


def clamped_epilogue(writer: Writer, nest: GemmNest, batch: Size, width: int) -> dict[str, object]:
    """Values for a template that repeats the last row and column past the edges.

    Without branches between its vectors, a work-item waits for all their loads at once.
    """
    return {
        "out": width,
        "rows": writer.size(nest.rows.count),
        "columns": writer.size(nest.columns.count),
        "last_column": writer.size((sizes.ceil_div(nest.columns.count, width) - 1) * width),
        "epilogue": write_epilogue(writer, nest, batch, width, is_clamped=True),
    }


def write_epilogue(
    writer: Writer, nest: GemmNest, batch: Size, width: int, is_clamped: bool = False
) -> str:
    """Statements that store `total`, a vector of sums at `row` and `column`, as far as they exist."""
    rows, columns = nest.rows.count, nest.columns.count
    loops = (nest.batch + nest.rows + nest.columns).loops

    def write(row: Size, column: Size, lanes: int, name: str) -> None:
        sums = writer.placeholders(nest.total.dtype, lanes)
        writer.assume(sums, name)
        totals = {nest.total: sums}
        if isinstance(nest, GatedNest):  # It has no tail.
            totals[nest.gate_total] = writer.placeholders(nest.gate_total.dtype, lanes)
            writer.assume(totals[nest.gate_total], "gate_total")
        stores = []
        for lane in range(lanes):
            known = Replacement({total: each[lane] for total, each in totals.items()})
            store = replace(nest.store, value=known(nest.store.value))
            index = nest.batch.at(batch) + nest.rows.at(row) + nest.columns.at(column + lane)
            stores.append(store.at(loops, index))
        writer.store(stores)

    def whole() -> None:
        vector = writer.variable(columns // width, f"column / {width}")
        write(writer.variable(rows, "row"), vector * width, width, "total")

    def tail() -> None:
        # The lanes move down one by one, since compilers put an indexed array in scratch memory.
        writer.line(f"{syntax.type_name(nest.total.dtype, width)} lanes = total;")
        advance = f"++lane, lanes = lanes.s{'123456789abcdef'[: width - 1]}0"
        with writer.block(f"for (int lane = 0; column + lane < {writer.size(columns)}; {advance})"):
            write(
                writer.variable(rows, "row"),
                writer.variable(columns, "column + lane"),
                1,
                "lanes.s0",
            )

    has_tail = not sizes.is_multiple(columns, width)
    with writer.scope(conditional=True) as scope:
        if is_clamped and not has_tail:
            whole()
        else:
            with writer.block(f"if (row < {writer.size(rows)})"):
                writer.either(
                    f"column + {width} <= {writer.size(columns)}", whole, tail if has_tail else None
                )
    return str(scope)
