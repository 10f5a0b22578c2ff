// cl_intel_subgroup_matrix_multiply_accumulate 1.1 for sub-groups of 8 and 16, from its specification.
// Element m of `a` is this work-item's four or two bytes of row m. `b`, `acc` and the result are its column.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

float emulated_halves(uint a, uint b) {
  const float2 products = convert_float2(as_half2(a)) * convert_float2(as_half2(b));
  return products.x + products.y;
}

int emulated_bytes(uint a, uint b) {
  const int4 products = convert_int4(as_char4(a)) * convert_int4(as_uchar4(b));
  return products.x + products.y + products.z + products.w;
}

#define EMULATE(NAME, A, B, SUM, DOT)                                             \
  __attribute__((overloadable)) SUM##8 NAME(A a, B b, SUM##8 acc) {               \
    uint rows[8], column[8];                                                      \
    SUM sums[8];                                                                  \
    vstore8(as_uint8(a), 0, rows), vstore8(as_uint8(b), 0, column);               \
    vstore8(acc, 0, sums);                                                        \
    _Pragma("unroll 1") for (int i = 0; i < 64; ++i)                              \
      sums[i / 8] += DOT(sub_group_broadcast(rows[i / 8], i % 8), column[i % 8]); \
    return get_max_sub_group_size() == 8 ? vload8(0, sums) : 0;                   \
  }
#define EMULATE_16(NAME, B, SUM, DOT)                                                   \
  __attribute__((overloadable)) SUM##8 NAME(short8 a, B b, SUM##8 acc) {                \
    uint rows[8], column[8];                                                            \
    SUM sums[8];                                                                        \
    vstore8(convert_uint8(as_ushort8(a)), 0, rows), vstore8(as_uint8(b), 0, column);    \
    vstore8(acc, 0, sums);                                                              \
    _Pragma("unroll 1") for (int i = 0; i < 64; ++i) {                                  \
      const uint low = sub_group_broadcast(rows[i / 8], i % 8 * 2);                     \
      const uint high = sub_group_broadcast(rows[i / 8], i % 8 * 2 + 1);                \
      sums[i / 8] += DOT(low | high << 16, column[i % 8]);                              \
    }                                                                                   \
    return get_max_sub_group_size() == 16 ? vload8(0, sums) : 0;                        \
  }
EMULATE_16(emulated_f16_f16, int8, float, emulated_halves)
EMULATE_16(emulated_i8_u8, uint8, int, emulated_bytes)
EMULATE(emulated_f16_f16, int8, int8, float, emulated_halves)
EMULATE(emulated_i8_u8, int8, uint8, int, emulated_bytes)
#define intel_sub_group_f16_f16_matrix_mad_k16 emulated_f16_f16
#define intel_sub_group_i8_u8_matrix_mad_k32 emulated_i8_u8
