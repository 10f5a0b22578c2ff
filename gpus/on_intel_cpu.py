"""python -m gpus.on_intel_cpu COMMAND...: runs it with Intel's CPU runtime as the only device.

That driver executes half, sub-groups, integer dot products and images.
"""

import os
import sys

from gpus import parts


def environment() -> dict[str, str]:
    root = parts.folder("intel-cpu")
    # Python may load the system's libstdc++ first, which is too old for the driver.
    preloads = [str(root / "lib/libstdc++.so.6"), *os.getenv("LD_PRELOAD", "").split()]
    others = "OCL_ICD_FILENAMES", "ARMNN_EP_DEVICE"
    return {name: value for name, value in os.environ.items() if name not in others} | {
        "OCL_ICD_VENDORS": f"{root}/etc/OpenCL/vendors/",
        "LD_PRELOAD": " ".join(preloads),
    }


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    try:
        os.execvpe(sys.argv[1], sys.argv[1:], environment())
    except OSError as error:
        sys.exit(f"cannot run {sys.argv[1]}: {error.strerror}")
