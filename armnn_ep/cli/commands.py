"""The verbs. Each calls one tool, and prints its result as a table or as JSON."""

from typing import Any

import click

from armnn_ep.cli import arguments, tables
from armnn_ep.cli.output import FAILED, Command, show, working
from armnn_ep.ir.errors import NoDevice
from armnn_ep.runtime.devices import NO_DEVICE
from armnn_ep.tools import capabilities, checking
from armnn_ep.version import VERSION


@click.group(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def main() -> None:
    """Run ONNX models on OpenCL devices.

    The exit code is 0 for success, 1 for a failed check, and 2 for unusable input or no device.
    """


@main.command()
@arguments.json_flag
def devices(as_json: bool) -> None:
    """List the OpenCL devices, best first."""
    found = capabilities.devices()
    show(found, tables.devices, as_json)
    if all(device.problem for device in found):
        raise NoDevice(NO_DEVICE)


@main.command()
@arguments.model
def inspect(model: str, options: dict[str, str], as_json: bool) -> None:
    """Show MODEL's partitions, and why any node is left to the CPU."""
    with working("Reading the model"):
        found = capabilities.get_capabilities(model, options)
    show(found, tables.capabilities, as_json)


@main.command()
@arguments.model
@arguments.inputs
def check(model: str, options: dict[str, str], as_json: bool, **given: Any) -> None:
    """Compare MODEL's outputs on OpenCL with the CPU provider's."""
    with working("Compiling and running"):
        report = checking.check(model, options=options, **given)
    show(report, tables.check, as_json)
    if not report.passed:
        raise SystemExit(FAILED)
