// The built-in functions for dot products and WMMA take vectors of `half`.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
