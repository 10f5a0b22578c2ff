// Helpers that any generated kernel may call. A program starts with this file.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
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
// Unaligned vectors pass through private memory, because PoCL's vload_halfN assumes alignment.
#define HALF_HELPERS(N)                                  \
  float##N load_halves##N(global const half *p) {        \
    ushort##N bits = vload##N(0, (global const ushort *)p); \
    return vload_half##N(0, (half *)&bits);              \
  }                                                      \
  void store_halves##N(float##N x, global half *p) {     \
    ushort##N bits;                                      \
    vstore_half##N(x, 0, (half *)&bits);                 \
    vstore##N(bits, 0, (global ushort *)p);              \
  }                                                      \
  float##N round_to_half##N(float##N x) {                \
    ushort##N bits;                                      \
    vstore_half##N(x, 0, (half *)&bits);                 \
    return vload_half##N(0, (half *)&bits);              \
  }
HALF_HELPERS(2)
HALF_HELPERS(4)
HALF_HELPERS(8)
HALF_HELPERS(16)

float round_to_half(float x) { return round_to_half2((float2)x).x; }
