"""What work costs on an H200. NVIDIA's other cards get the same figures.

gemm_rates.json is what `benchmarks.gemm_rates` fits to gemm_times.csv, from `benchmarks.gemm_times`.
"""

import json
from pathlib import Path

from armnn_ep.kernels.target import ComputeUnit

# From the CUDA C++ Programming Guide's table of compute capabilities, for 9.0.
UNIT = ComputeUnit(multiply_adds=128, busy_items=512, registers=65536, local_bytes=227_000)

# In microseconds. docs/performance.md has the host's 5.5 for a launch, and the device's 2 for a kernel.
LAUNCH, STAGE = 8, 2.5
TENSOR_CORE_SPEED = 20  # times float32's; the data sheet gives 989 TFLOP/s, and we reach 45 without

RATES = json.loads(Path(__file__).with_name("gemm_rates.json").read_bytes())
