#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// What half_range.cl should take for the largest magnitude of sums that were made in halves. Drivers
// may flush a partial sum below 2^-14, so totals count as tiny below 2^-6, even as zeros if A was not.
float range_of_sums(float4 total, ushort bits_of_a) {
  const float2 two = fmax(fabs(total.lo), fabs(total.hi));
  const float least = bits_of_a & 0x7FFF ? 0x1p-20f : 0;
  return all(isfinite(total)) ? fmax(fmax(two.x, two.y) * 0x1p-8f, least) : INFINITY;
}
