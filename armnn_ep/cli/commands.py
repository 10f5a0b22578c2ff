"""The verbs. Each calls one tool, and prints its result as a table or as JSON."""

import functools
from pathlib import Path
from typing import Any

import click

from armnn_ep.cli import arguments, tables
from armnn_ep.cli.doctor import doctor
from armnn_ep.cli.output import FAILED, Command, progress_bar, show, working
from armnn_ep.cli.report import write_report
from armnn_ep.cli.run import run
from armnn_ep.engine.diagnostics.profiling import write_trace
from armnn_ep.ir.errors import InvalidInput, NoDevice
from armnn_ep.runtime.devices import why_no_device
from armnn_ep.targets import described_devices
from armnn_ep.tools import capabilities, dumping
from armnn_ep.tools.bench import measuring
from armnn_ep.tools.check import checking
from armnn_ep.tools.compiling import compile_model
from armnn_ep.version import VERSION


@click.group(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def main() -> None:
    """Run ONNX models on OpenCL devices.

    The exit code is 0 for success, 1 for a failed check, and 2 for unusable input or no device.
    """


main.add_command(doctor)
main.add_command(run)


@main.command()
@arguments.json_flag
def devices(as_json: bool) -> None:
    """List the OpenCL devices, best first."""
    found = capabilities.devices()
    show(found, tables.devices, as_json)
    if all(device.problem for device in found):
        raise NoDevice(why_no_device())


_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_html = click.option(
    "--html", type=_NEW_FILE, help="Also write a page with the graph, the kernels and memory."
)


@main.command()
@arguments.model
@arguments.inputs
@_html
@click.option(
    "--dump",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Also write the IR after each pass, and the OpenCL programs, to a new folder.",
)
@click.option(
    "--for",
    "described",
    metavar="NAME",
    help=f"For a device that is not present: {', '.join(described_devices())}.",
)
def inspect(
    model: str,
    options: dict[str, str],
    as_json: bool,
    html: Path | None,
    dump: Path | None,
    described: str | None,
    **given: Any,
) -> None:
    """Show MODEL's partitions, and why any node is left to the CPU.

    With --html or --dump the model is also run, on the given or generated inputs.
    """
    arguments.refuse_to_overwrite(model, html)
    if html and described:
        raise InvalidInput("--html times the present device, so it cannot be given with --for")
    with working("Reading the model"):
        found = capabilities.get_capabilities(model, options, described)
        if dump:
            dumping.dump(model, dump, options=options, described=described, **given)
        if html:
            ours = measuring.open_profiled(model, options)
            try:
                report = measuring.profile(ours, **given, runs=3)
                write_report(
                    html, model, options, ours, report, measuring.cpu_ms(model, ours, **given)
                )
            except InvalidInput as error:
                if any(given.values()):
                    raise
                write_report(html, model, options, ours, note=f"It was not run: {error}")
    show(found, tables.capabilities, as_json)


@main.command()
@arguments.model
@arguments.inputs
@click.option(
    "--reproducer",
    type=click.Path(),
    help="On a mismatch, a new folder for a small model that shows it.",
)
def check(model: str, options: dict[str, str], as_json: bool, **given: Any) -> None:
    """Compare MODEL's outputs on OpenCL with the CPU provider's."""
    with working("Compiling and running"):
        report = checking.check(model, options=options, **given)
    show(report, tables.check, as_json)
    _exit_by(report)


@main.command()
@arguments.model
@arguments.inputs
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=2.0,
    show_default=True,
    help="For each provider.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    default=1,
    show_default=True,
    help="That run the one session at once.",
)
@click.option("--alone", is_flag=True, help="Leave out the other providers that are installed.")
def bench(model: str, options: dict[str, str], as_json: bool, **given: Any) -> None:
    """Time MODEL beside the CPU provider and any other, and check its outputs."""
    with working("Compiling and timing"):
        report = measuring.bench(model, options=options, **given)
    show(report, tables.bench, as_json)
    _exit_by(report.check)


@main.command()
@arguments.model
@arguments.inputs
@click.option(
    "--runs", type=click.IntRange(1), default=10, show_default=True, help="To average over."
)
@click.option(
    "--top", type=click.IntRange(1), default=15, show_default=True, help="Kernels to list."
)
@click.option("--trace", type=_NEW_FILE, help="Also write a Chrome trace.")
@_html
def profile(
    model: str,
    options: dict[str, str],
    as_json: bool,
    top: int,
    trace: Path | None,
    html: Path | None,
    **given: Any,
) -> None:
    """Show MODEL's slowest kernels, and its device time by kind of layer."""
    arguments.refuse_to_overwrite(model, trace, html)
    with working("Compiling and profiling"):
        ours = measuring.open_profiled(model, options)
        report = measuring.profile(ours, **given)
    if trace:
        write_trace(report.kernels, trace)
    if html:
        cpu_ms = measuring.cpu_ms(model, ours, given["feeds"], given["dims"])
        write_report(html, model, options, ours, report, cpu_ms)
    show(report, functools.partial(tables.profile, top=top), as_json)


@main.command()
@arguments.model
@arguments.inputs
@click.option(
    "--level",
    type=click.IntRange(1, 3),
    default=1,
    show_default=True,
    help="Higher searches harder.",
)
def tune(model: str, options: dict[str, str], as_json: bool, **given: Any) -> None:
    """Find faster schedules for MODEL on this device. Later sessions use them."""
    with progress_bar("Tuning") as progress:
        report = measuring.tune(model, options=options, progress=progress, **given)
    show(report, tables.tune, as_json)
    _exit_by(report.check)


@main.command("compile")
@arguments.model
@arguments.inputs_and_shapes
@click.option("--output", "-o", type=_NEW_FILE, help="Default: MODEL's name with _ctx.onnx.")
@click.option("--embed", is_flag=True, help="Write one file, without side files.")
def compile_(
    model: str, options: dict[str, str], as_json: bool, output: Path | None, **given: Any
) -> None:
    """Write MODEL as an EPContext model, which loads without the original.

    With sample sizes or inputs, or if its sizes are fixed, it carries built kernels for this device.
    --dim may repeat a name, and takes ranges such as batch=1..8.
    """
    with working("Compiling"):
        report = compile_model(
            model,
            output or Path(model).with_name(f"{Path(model).stem}_ctx.onnx"),
            options=options,
            **given,
        )
    show(report, tables.compiled, as_json)


def _exit_by(report: checking.CheckReport) -> None:
    if not report.passed:
        raise SystemExit(FAILED)
