"""What follows a product before its result is stored."""

from dataclasses import replace

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Replacement
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Contraction
from armnn_ep.kernels.writer import Writer, local, moved


def clamped_epilogue(
    writer: Writer, job: Contraction, batch: Size, width: int
) -> dict[str, object]:
    """Values for a template that repeats the last row and column past the edges.

    Without branches between its vectors, a work-item waits for all their loads at once.
    """
    return {
        "out": width,
        "rows": writer.size(job.rows.count),
        "columns": writer.size(job.columns.count),
        "last_column": writer.size((sizes.ceil_div(job.columns.count, width) - 1) * width),
        "epilogue": write_epilogue(writer, job, batch, width, is_clamped=True),
    }


def write_epilogue(
    writer: Writer, job: Contraction, batch: Size, width: int, is_clamped: bool = False
) -> str:
    """Statements that store `total`, a vector of sums at `row` and `column`, as far as they exist."""
    rows, columns = job.rows.count, job.columns.count
    loops = (job.batch + job.rows + job.columns).loops

    def write(row: Size, column: Size, lanes: int, name: str) -> None:
        sums = local(job.total.dtype, writer.variable(2, "0"), lanes)
        writer.assume(sums, name)
        stores = []
        for lane, total in enumerate(sums):
            store = replace(job.store, value=Replacement({job.total: total})(job.store.value))
            stores.append(
                moved(
                    store,
                    loops,
                    job.batch.at(batch) + job.rows.at(row) + job.columns.at(column + lane),
                )
            )
        writer.store(stores)

    def whole() -> None:
        vector = writer.variable(columns // width, f"column / {width}")
        write(writer.variable(rows, "row"), vector * width, width, "total")

    def tail() -> None:
        writer.line(f"{syntax.type_name(job.total.dtype)} lanes[{width}];")
        writer.line(f"vstore{width}(total, 0, lanes);")
        with writer.block(f"for (int lane = 0; column + lane < {writer.size(columns)}; ++lane)"):
            write(
                writer.variable(rows, "row"),
                writer.variable(columns, "column + lane"),
                1,
                "lanes[lane]",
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
