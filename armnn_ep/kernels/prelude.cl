// Helpers that any generated kernel may call. A program starts with this file.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

int floor_div(int a, int b) { return a / b - (a % b < 0); }

int floor_mod(int a, int b) { return a % b + (a % b < 0 ? b : 0); }

long integer_power(long base, long exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  ulong result = 1, square = base;
  for (; exponent; exponent >>= 1, square *= square)
    if (exponent & 1) result *= square;
  return result;
}

// Half-precision storage is standard even where half-precision arithmetic is missing.
#define ROUND_TO_HALF(N)                      \
  float##N round_to_half##N(float##N x) {     \
    ushort##N bits;                           \
    vstore_half##N(x, 0, (half *)&bits);      \
    return vload_half##N(0, (half *)&bits);   \
  }
ROUND_TO_HALF()
ROUND_TO_HALF(2)
ROUND_TO_HALF(4)
ROUND_TO_HALF(8)
ROUND_TO_HALF(16)
