from gpus import table
from gpus.building import Kernel
from gpus.compilers.interface import Figures
from gpus.loops import Loop


def kernel(name, multiply_adds, registers=32, spills=0):
    loop = Loop(10, multiply_adds, {}) if multiply_adds else None
    return Kernel(name, Figures(registers, spills, 0, loop))


def test_a_row_counts_each_kernel_once_and_takes_medians_of_gemms():
    shared = kernel("gemm_a", 2, 64, spills=3)
    fp32 = [shared, shared, shared, kernel("gemm_b", 4), kernel("gemm_c", 9), kernel("rows_d", 1)]
    int8 = [kernel("gemm_e", 0), Kernel("gemm_f", None, log="error")]
    row = table.row("a-gpu", {"fp32": fp32, "fp16": [shared], "int8": int8})
    assert (row.failed, row.spilling, row.without_loop) == (["gemm_f"], ["gemm_a"], ["gemm_e"])
    assert "| a-gpu | 5 of 6 | 1 | 64 | 0.40 | 0.20 | - |" in table.markdown([row])
