#ifdef HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

kernel void copy(global const VECTOR *restrict from, global VECTOR *restrict to) {
  to[get_global_id(0)] = from[get_global_id(0)];
}

// Chains that do not wait for each other, so that latency is hidden. No compiler can fold them.
#define EACH(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define START(n) VECTOR x##n = seed + (VECTOR)n;
#define STEP(n) x##n = x##n * factor + seed;
#define ADD(n) +x##n

kernel void multiply_add(global const VECTOR *restrict from, global VECTOR *restrict to, int rounds) {
  const VECTOR seed = from[get_global_id(0)], factor = from[0];
  EACH(START)
  for (int i = 0; i < rounds; ++i) {
    EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP)
  }
  to[get_global_id(0)] = EACH(ADD);
}
