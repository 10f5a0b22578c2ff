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

// Keeps the largest of -x and of x. Floats above zero are in the same order as their bits.
void widen(int2 *min_max, float x) { *min_max = max(*min_max, (int2)(as_int(x) ^ INT_MIN, as_int(x))); }

// Moves a sum into a total, and leaves in it what that rounded away: Dekker's Fast2Sum.
#define CARRY(TYPE, TOTAL, TOTAL_SO_FAR, SUM)                     \
  {                                                               \
    const TYPE before = TOTAL_SO_FAR, after = before + SUM;       \
    SUM = isfinite(after) ? before - after + SUM : (TYPE)0;       \
    TOTAL = after;                                                \
  }

#if defined(NATIVE_HALF) && defined(cl_khr_fp16)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define HALF_CONVERSIONS(N, WORDS)                                              \
  float##N from_half_bits##N(WORDS bits) { return convert_float##N(as_half##N(bits)); } \
  WORDS half_bits##N(float##N x) { return as_##WORDS(convert_half##N(x)); }
#else
// Half-precision storage is standard even where half-precision arithmetic is missing. Vectors pass
// through private memory: some drivers' vload_halfN assumes alignment, or moves one at a time.
#define HALF_CONVERSIONS(N, WORDS)                                              \
  float##N from_half_bits##N(WORDS bits) { return vload_half##N(0, (half *)&bits); } \
  WORDS half_bits##N(float##N x) {                                              \
    WORDS bits;                                                                 \
    vstore_half##N(x, 0, (half *)&bits);                                        \
    return bits;                                                                \
  }
#endif

#define HALF_HELPERS(N, WORDS)                                                  \
  HALF_CONVERSIONS(N, WORDS)                                                    \
  float##N load_halves##N(global const half *p) {                               \
    return from_half_bits##N(as_##WORDS(vload##N(0, (global const ushort *)p))); \
  }                                                                             \
  float##N load_aligned_halves##N(global const half *p) {                       \
    return from_half_bits##N(*(global const WORDS *)p);                         \
  }                                                                             \
  void store_halves##N(float##N x, global half *p) {                            \
    vstore##N(as_ushort##N(half_bits##N(x)), 0, (global ushort *)p);            \
  }                                                                             \
  void store_aligned_halves##N(float##N x, global half *p) {                    \
    *(global WORDS *)p = half_bits##N(x);                                       \
  }                                                                             \
  float##N round_to_half##N(float##N x) { return from_half_bits##N(half_bits##N(x)); }
HALF_HELPERS(2, uint)
HALF_HELPERS(4, uint2)
HALF_HELPERS(8, uint4)
HALF_HELPERS(16, uint8)

float round_to_half(float x) { return round_to_half2((float2)x).x; }
