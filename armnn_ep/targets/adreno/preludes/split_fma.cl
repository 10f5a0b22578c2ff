// Adreno has no fused multiply-add, and Mesa's takes over 300 instructions. Kernels call it only to
// round a product alone, or to find its residual. Dekker's exact product does both in a dozen.
{% for n in ("", 2, 4, 8, 16) %}

__attribute__((overloadable)) float{{ n }} split_fma(float{{ n }} a, float{{ n }} b, float{{ n }} c) {
#pragma OPENCL FP_CONTRACT OFF
  const float{{ n }} a_high = as_float{{ n }}(as_int{{ n }}(a) & ~0xFFF), b_high = as_float{{ n }}(as_int{{ n }}(b) & ~0xFFF);
  const float{{ n }} a_low = a - a_high, b_low = b - b_high, product = a * b;
  const float{{ n }} error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
  return isfinite(error) && c != 0 ? c + product + error : c + product;
}
{% endfor %}

#undef fma
#define fma split_fma
