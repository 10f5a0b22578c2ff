"""What the compilers of Mali, Adreno, Intel and AMD GPUs make of the kernels. Nothing is timed."""
