"""Seconds from importing armnn_ep to the first answer, in new processes, beside the CPU provider.

"Cold" has every cache empty. "Warm" has this provider's cache filled, and the driver's still empty.
The options are the defaults, so a cold start includes the check against the CPU provider.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from conformance.strict import exit_on_warnings

CHILD = """
import sys, time, onnxruntime
from conformance.strict import exit_on_warnings
from models import inputs
path, provider = sys.argv[1:]
start = time.perf_counter()
if provider != "CPUExecutionProvider":
    import armnn_ep
    armnn_ep.register()
    exit_on_warnings()
session = onnxruntime.InferenceSession(path, providers=[provider])
session.run(None, inputs.tokens(1, 128) if len(session.get_inputs()) > 1 else inputs.image(1))
print(time.perf_counter() - start)
if provider != "CPUExecutionProvider":
    assert armnn_ep.run_counts().on_device and not armnn_ep.run_counts().on_cpu
"""


def seconds(path: str, provider: str, folder: Path) -> float:
    # Emptied under the same name: a variable that changes makes the provider list the devices anew.
    (driver_cache := folder / "driver").mkdir()
    environment = os.environ | {
        "ARMNN_EP_CACHE_DIR": str(folder / "provider"),
        "ARMNN_EP_USE_CPU": "",
        "POCL_CACHE_DIR": str(driver_cache),
        "CUDA_CACHE_PATH": str(driver_cache),
    }
    command = [sys.executable, "-c", CHILD, path, provider]
    printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    shutil.rmtree(driver_cache)
    return float(printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: MiniLM and ResNet-50 from models/")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if not (paths := arguments.models):
        from models import catalog

        paths = [str(catalog.path(name)) for name in ("minilm", "resnet50")]
    for path in paths:
        rows = []
        for _ in range(arguments.repeats):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(
                    [
                        seconds(path, f"{name}ExecutionProvider", Path(folder))
                        for name in ("ArmNN", "ArmNN", "CPU")
                    ]
                )
        cold, warm, cpu = map(statistics.median, zip(*rows, strict=True))
        print(
            f"{path}: cold {cold:.2f} s, warm {warm:.2f} s, CPU provider {cpu:.2f} s; warm / CPU {warm / cpu:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    exit_on_warnings()
    main()
