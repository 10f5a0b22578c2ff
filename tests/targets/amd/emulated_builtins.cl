// AMD's built-in functions in OpenCL 1.2, from the "RDNA3 Instruction Set Architecture" guide, so that
// its schedules run on any device.

__attribute__((noinline)) float emulated_dot2(uint a, uint b, float c) {
  const float2 products = vload_half2(0, (half *)&a) * vload_half2(0, (half *)&b);
  return c + products.x + products.y;
}

int4 bytes_of(int word, bool has_sign) {
  return has_sign ? convert_int4(as_char4(word)) : convert_int4(as_uchar4(word));
}

__attribute__((noinline)) int emulated_dot4(bool a_has_sign, int a, bool b_has_sign, int b, int c, bool clamps) {
  const int4 products = bytes_of(a, a_has_sign) * bytes_of(b, b_has_sign);
  const int sum = products.x + products.y + products.z + products.w;
  return clamps ? add_sat(sum, c) : sum + c;
}

#define __builtin_amdgcn_fdot2(a, b, c, clamps) emulated_dot2(a, b, c)
#define __builtin_amdgcn_sudot4 emulated_dot4
#define __builtin_amdgcn_sdot4(a, b, c, clamps) emulated_dot4(true, a, true, b, c, clamps)
#ifndef cl_khr_integer_dot_product
#define dot_4x8packed_ss_int(a, b) emulated_dot4(true, a, true, b, 0, false)
#endif
