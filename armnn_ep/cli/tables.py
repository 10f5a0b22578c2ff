"""Each tool's result, laid out for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table

from armnn_ep.cli.output import printable
from armnn_ep.engine.fallback.race import CLEARLY
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import some
from armnn_ep.tools.bench.measuring import BenchReport, ProfileReport, TuneReport
from armnn_ep.tools.capabilities import Capabilities
from armnn_ep.tools.check.checking import CheckReport
from armnn_ep.tools.compiling import CompileReport
from armnn_ep.verify.comparison import OutputCheck

Parts = Iterator[RenderableType]
MANY_PARTITIONS = 5


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        result.add_column(heading, overflow="fold")
    for row in rows:
        result.add_row(*(printable(str(cell)) for cell in row))
    return result


def devices(found: Sequence[DeviceInfo]) -> Parts:
    if found:
        yield table(
            ("Index", "Name", "Kind", "Units", "Memory", "Driver", "State"),
            (
                (
                    d.index,
                    d.name,
                    d.kind,
                    d.compute_units,
                    f"{d.global_memory / 2**30:.1f} GiB",
                    f"{d.platform} {d.driver}",
                    d.problem or "works",
                )
                for d in found
            ),
        )


def capabilities(found: Capabilities) -> Parts:
    claimed = len(found.nodes) - len(found.refused)
    yield f"{claimed} of {len(found.nodes)} nodes run on {found.device}, in {len(found.partitions)} partition(s)."
    if len(found.partitions) >= MANY_PARTITIONS:
        yield (
            "Each partition that runs copies its tensors and waits for the device, so this many may be "
            "slower than the CPU provider. `armnn-ep bench` measures that."
        )
    if found.partitions:
        rows = (
            (i, p.nodes, some(p.inputs), some(p.outputs)) for i, p in enumerate(found.partitions)
        )
        yield table(("Partition", "Nodes", "Inputs", "Outputs"), rows)
    refusals = defaultdict(list)
    for node in found.refused:
        refusals[node.op_type, node.reason].append(node.name)
    if refusals:
        yield table(
            ("Left to the CPU", "Reason", "Nodes"),
            ((*why, some(names)) for why, names in refusals.items()),
        )


def _result(output: OutputCheck) -> str:
    if output.proves_nothing:
        return f"proves nothing: {output.proves_nothing}"
    return "ok" if output.passed else "MISMATCH"


def check(report: CheckReport) -> Parts:
    yield table(
        ("Output", "Result", "Error", "Limit", "Measure"),
        (
            (
                o.name,
                _result(o),
                "-" if o.error is None else f"{o.error:.2g}",
                f"{o.tolerance:g}",
                o.measure,
            )
            for o in report.outputs
        ),
    )
    yield f"{report.nodes_on_opencl} of {report.nodes} nodes ({report.opencl_share:.0%}) ran on {report.device}."
    if report.nodes_not_reached:
        yield f"`armnn-ep inspect` counts {report.nodes_not_reached} more, in branches that these inputs did not take."
    if not report.nodes_on_opencl:
        yield "FAILED: no node ran on OpenCL. `armnn-ep inspect` says why."
    elif report.inconclusive:
        yield "INCONCLUSIVE: these outputs prove nothing. Give real inputs with --inputs."
    else:
        yield "Passed." if report.passed else "FAILED: the outputs differ from the CPU provider's."
    if report.failed_pictures:
        failed = report.failed_pictures
        yield printable(f"{len(failed)} of {report.samples} files differ: {some(failed)}.")
    elif report.samples > 1:
        yield f"The errors are the largest over {report.samples} files."
    if report.first_mismatch:
        yield f"The first output to depart is that of {printable(report.first_mismatch)}."


def bench(report: BenchReport) -> Parts:
    yield printable(
        "Inputs: " + some([f"{name} {list(shape)}" for name, shape in report.shapes.items()])
    )
    rows = [(report.check.device, report.opencl), ("CPU provider", report.cpu)]
    rows += [(peer.name, peer.times) for peer in report.peers if peer.times]
    yield table(
        ("Provider", "Runs", "Runs/s", "Median ms", "99th ms", "Worst ms", "Throughput"),
        (
            (
                name,
                times.runs,
                f"{times.runs_per_second:.1f}",
                *(f"{ms:.3f}" for ms in (times.p50_ms, times.p99_ms, times.worst_ms)),
                f"{times.runs_per_second / report.cpu.runs_per_second:.2f}x",
            )
            for name, times in rows
        ),
    )
    yield from (printable(f"{p.name} {p.remark.rstrip('.')}.") for p in report.peers if p.remark)
    if report.threads > 1:
        yield f"{report.threads} threads ran each session at once."
    yield f"Creating the session and running it once took {report.first_answer_s:.1f} s."
    yield from check(report.check)
    if report.check.passed:
        yield _verdict_on_speed(report.opencl.runs_per_second / report.cpu.runs_per_second)
        for name, times in rows[2:]:
            gain = times.runs_per_second / report.opencl.runs_per_second
            yield printable(f"{name} runs at {gain:.3g} times this provider's speed.")


def _verdict_on_speed(gain: float) -> str:
    if gain > CLEARLY:
        return f"Verdict: the device is {gain:.2f} times as fast as the CPU provider."
    if 1 / gain > CLEARLY:
        return f"Verdict: the device is slower. The CPU provider is {1 / gain:.2f} times as fast."
    return "Verdict: the device is about as fast as the CPU provider."


def profile(report: ProfileReport, top: int) -> Parts:
    def time(microseconds: float) -> tuple[str, str]:
        return f"{microseconds:.1f}", f"{microseconds / 1e3 / (report.kernel_ms or 1):.1%}"

    slowest = sorted(report.kernels, key=lambda kernel: -kernel.time_us)
    yield table(
        ("Slowest kernels", "µs", "Share", "GFLOP/s", "GB/s", "Kernel"),
        (
            (
                k.name,
                *time(k.time_us),
                f"{k.flops_per_second / 1e9:.0f}" if k.operations else "",
                f"{k.bytes_per_second / 1e9:.1f}",
                k.id,
            )
            for k in slowest[:top]
        ),
    )
    yield table(
        ("Kind of layer", "µs", "Share", "Kernels"),
        ((each.kind, *time(each.time_us), each.kernels) for each in report.kinds),
    )
    yield (
        f"{len(report.kernels)} kernels take {report.kernel_ms:.3f} ms on {report.device}. Peak "
        f"memory: {report.peak_bytes / 2**20:.1f} MiB."
    )
    yield from map(printable, report.plans)


def tune(report: TuneReport) -> Parts:
    yield table(("Problem", "Schedule"), report.schedules.items())
    yield printable(
        f"{report.before_ms:.3f} ms before, {report.after_ms:.3f} ms after. Kept in {report.tuning_file}."
    )
    yield from check(report.check)


def compiled(report: CompileReport) -> Parts:
    yield printable(f"Wrote {', '.join(report.files)}.")
    if report.plans:
        yield f"It carries {report.plans} Plan(s) for {report.partitions} partition(s), built for {report.device}."
    else:
        yield "It carries no built kernels. For those, give sample sizes with --dim."
