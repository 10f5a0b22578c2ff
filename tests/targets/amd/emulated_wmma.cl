// WMMA for waves of 32, as in https://gpuopen.com/learn/wmma_on_rdna3. Lane i holds row i % 16 of A and
// column i % 16 of B, and its register r holds the result's row 2r + i / 16 in that column.
// Lanes exchange values through `exchange`, which the test declares in each kernel.

// For the rest of the program. PoCL would take minutes to optimise the unrolled barriers.
#pragma clang optimize off

#define LANE (get_local_id(0) % 32)
#define WAVE (exchange + get_local_id(0) / 32 * 32)

// Says whether both halves of the wave hold the same operands, as they must.
bool publish(local uint16 *exchange, uint8 a, uint8 b) {
  barrier(CLK_LOCAL_MEM_FENCE);
  WAVE[LANE] = (uint16)(a, b);
  barrier(CLK_LOCAL_MEM_FENCE);
  return all(WAVE[LANE ^ 16] == (uint16)(a, b));
}

__attribute__((noinline)) float8 add_halves(local uint16 *rows, uint8 b, float8 c) {
  for (int r = 0; r < 8; ++r)
    for (int k = 0; k < 8; ++k)
      ((float *)&c)[r] = emulated_dot2(((local uint *)(rows + 2 * r))[k], ((uint *)&b)[k], ((float *)&c)[r]);
  return c;
}

__attribute__((noinline)) int8 add_bytes(bool a_has_sign, local uint16 *rows, bool b_has_sign, int4 b, int8 c, bool clamps) {
  for (int r = 0; r < 8; ++r)
    for (int k = 0; k < 4; ++k)
      ((int *)&c)[r] = emulated_dot4(a_has_sign, ((local int *)(rows + 2 * r))[k], b_has_sign, ((int *)&b)[k], ((int *)&c)[r], clamps);
  return c;
}

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) \
  add_halves(WAVE + LANE / 16, b, c + (publish(exchange, a, b) ? 0 : NAN))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(a_has_sign, a, b_has_sign, b, c, clamps) \
  add_bytes(a_has_sign, WAVE + LANE / 16, b_has_sign, b,                                    \
            c + (publish(exchange, as_uint4(a).s01230123, as_uint4(b).s01230123) ? 0 : 1 << 24), clamps)

// RDNA 4, as AMD's matrix instruction calculator lays it out. Lanes i and i + 16 each hold half of the terms
// of A's row i and B's column i. Register r of lane i holds the result's row r + i / 16 * 8 in column i % 16.
__attribute__((noinline)) float8 add_halves_12(local uint16 *wave, int lane, float8 c) {
  for (int r = 0; r < 8; ++r)
    for (int k = 0; k < 8; ++k) {
      local uint16 *holders = wave + k / 4 * 16;
      const uint a = ((local uint *)(holders + lane / 16 * 8 + r))[k % 4], b = ((local uint *)(holders + lane % 16))[8 + k % 4];
      ((float *)&c)[r] = emulated_dot2(a, b, ((float *)&c)[r]);
    }
  return c;
}

__attribute__((noinline)) int8 add_bytes_12(local uint16 *wave, int lane, bool a_has_sign, bool b_has_sign, int8 c, bool clamps) {
  for (int r = 0; r < 8; ++r)
    for (int k = 0; k < 4; ++k) {
      local uint16 *holders = wave + k / 2 * 16;
      const int a = ((local int *)(holders + lane / 16 * 8 + r))[k % 2], b = ((local int *)(holders + lane % 16))[8 + k % 2];
      ((int *)&c)[r] = emulated_dot4(a_has_sign, a, b_has_sign, b, ((int *)&c)[r], clamps);
    }
  return c;
}

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) \
  (publish(exchange, (a).s01230123, (b).s01230123), add_halves_12(WAVE, LANE, c))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(a_has_sign, a, b_has_sign, b, c, clamps) \
  (publish(exchange, as_uint2(a).s01010101, as_uint2(b).s01010101), add_bytes_12(WAVE, LANE, a_has_sign, b_has_sign, c, clamps))
