"""What work costs on an H200. NVIDIA's other cards get the same figures.

gemm_rates.json has the tensor cores' rates, as `benchmarks.gemm_rates` fits them to gemm_times.csv.
That file comes from `benchmarks.gemm_times`.
"""

import json
from pathlib import Path

from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.target import ComputeUnit

# From the CUDA C++ Programming Guide's table of compute capabilities, for 9.0.
UNIT = ComputeUnit(multiply_adds=128, busy_items=512, registers=65536, local_bytes=227_000)

# In microseconds. docs/performance.md has the host's 5.5 for a launch, and the device's 2 for a kernel.
LAUNCH, STAGE = 8, 2.5
TENSOR_CORE_SPEED = 20  # times float32's; the data sheet gives 989 TFLOP/s, and we reach 45 without

RATES = json.loads(Path(__file__).with_name("gemm_rates.json").read_bytes())

# From the fit on an H100 and an H200 in commit 2561bad. Those fitted to gemm_times.csv, which has no convolution,
# choose narrow tiles for a long K, and ResNet-50 takes 13% longer with them at batch 1.
LOCAL_RATES = Rates(
    multiply_add=2.07, local_read=6.55, fetch=39.3, result=65.5, step_latency=0.396, fetch_latency=0,
    step_throughput=0.00031, result_latency=0.0027, handover=3, memory=0.74, split_sum=1,
)  # fmt: skip
