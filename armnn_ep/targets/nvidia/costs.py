"""What work costs on an H100 or H200. Other cards of NVIDIA's get the same figures."""

from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.target import ComputeUnit

# From the CUDA C++ Programming Guide's table of compute capabilities, for 9.0.
UNIT = ComputeUnit(lanes=128, busy_items=512, registers=65536, local_bytes=227_000)

LAUNCH = 8  # microseconds, for the host and the device together
STAGE = 2.5  # what a stage of a megakernel adds instead
TENSOR_CORE_SPEED = 20  # times that of float32's multiply-adds

RATES = {
    "local_tiles": Rates(2.07, 6.55, 39.3, 65.5, 0.396, 0.31e-3, 0.0027, 3, 0.74, 1),
    "mma_f16": Rates(0.33, 10.3, 20.1, 79.8, 0.273, 0.062e-3, 0.0103, 3, 0.98, 1),
    "mma_tf32": Rates(0.66, 20.6, 40.2, 79.8, 0.273, 0.124e-3, 0.0103, 3, 0.98, 1),
    "wgmma": Rates(0, 0, 18.4, 188, 0.096, 0, 0.041, 3, 0.5, 1),
}
FETCH = 0.61  # microseconds for a step of wgmma to arrive
TMA_START, TMA_STEP, TMA_RESULT = 3, 1.9e-5, 1.5e-4  # microseconds, the last two for each sum
