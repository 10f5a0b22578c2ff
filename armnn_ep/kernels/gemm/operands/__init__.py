"""How GEMM kernels recognise, load and stage A and B."""
