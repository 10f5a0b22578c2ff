"""The verb that tries this machine's devices."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.text import Text

from armnn_ep.cli import arguments
from armnn_ep.cli.output import FAILED, UNUSABLE, printable, show, working
from armnn_ep.cli.tables import Parts, table
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.runtime.files import is_writable

if TYPE_CHECKING:
    from armnn_ep.tools.doctor.findings import DeviceFindings, DoctorReport


@click.command()
@arguments.provider_options
@arguments.json_flag
@click.option(
    "--report",
    "path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="armnn-ep-doctor.json",
    show_default=True,
    help="The file to attach to an issue.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=120,
    show_default=True,
    help="Seconds after which one step counts as hung.",
)
def doctor(options: dict[str, str], as_json: bool, path: Path, timeout: float) -> None:
    """Find GPUs that lack a driver, and check and time each device.

    It takes a few minutes, and downloads nothing.
    """
    from armnn_ep.tools.doctor.examination import examine  # It imports onnx, which is slow.

    if path.suffix != ".json" or not (path.parent.is_dir() and is_writable(path.parent)):
        raise InvalidInput(f"cannot write {path}; give --report a .json file in a writable folder")
    with working("Starting") as status:
        report = examine(options, timeout, lambda step: status.update(Text(printable(step))))
    path.write_text(json.dumps(dataclasses.asdict(report), indent=2) + "\n", "utf-8")
    show(report, lambda report: _parts(report, path), as_json)
    if not report.all_right:
        raise SystemExit(FAILED if any(each.checks for each in report.devices) else UNUSABLE)


def _parts(report: "DoctorReport", path: Path) -> Parts:
    for device in report.devices:
        if device.checks:
            yield from _device(device)
    yield "All is right." if report.all_right else "Something is WRONG."
    yield from (f"- {printable(sentence)}" for sentence in report.verdict)
    if report.options:
        yield "Options worth setting: " + " ".join(f"-O {n}={v}" for n, v in report.options.items())
    if "precision" in report.options:
        yield "fp16 is less exact, and `armnn-ep check` shows by how much on your model."
    yield printable(f"Wrote {path}, which has no personal paths or names. Attach it to an issue.")


def _device(device: "DeviceFindings") -> Parts:
    info, checks = device.info, device.checks
    yield printable(f"Device {info.index}: {info.name}, {info.platform} {info.driver}")
    right = sum(check.outcome.is_right for check in checks)
    yield f"{right} of {len(checks)} checks match the CPU provider, with the target {device.target}."
    if peaks := device.peaks:
        half = peaks.float16_flops_per_second
        yield (
            f"Memory moves {peaks.bytes_per_second / 1e9:,.1f} GB/s. Without matrix units, it does "
            f"{peaks.float32_flops_per_second / 1e9:,.0f} GFLOP/s in float32"
            + (f" and {half / 1e9:,.0f} in float16." if half else ".")
        )
    if tuned := device.tuned:
        yield f"Tuning has made {len(tuned)} kernels faster on it. The report names their schedules."
    if notable := [check for check in checks if check.outcome.result not in ("ok", "skipped")]:
        yield table(
            ("Check", "Result", "Avoided by", "Detail"),
            ((c.name, c.outcome.result, c.remedy or "", c.outcome.detail[:200]) for c in notable),
        )
    yield table(
        ("Network", "ms", "CPU provider's ms", "Speed"),
        (
            (check.name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}x")
            for check in checks
            if (ours := check.outcome.opencl_ms) and (theirs := check.outcome.cpu_ms)
        ),
    )
