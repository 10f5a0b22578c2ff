// mma.sync, ldmatrix and cp.async, for compute capability 8.0 and later. See the PTX ISA, under
// "Warp Level Matrix Multiply-Accumulate Instructions".

#define SHARED_ADDRESS(pointer) "r"((uint)(size_t)(pointer))

// Zeros, if not valid.
void copy_async(local uint4 *target, global const void *source, int valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::SHARED_ADDRESS(target), "l"(source), "r"(valid ? 16 : 0) : "memory");
}

#define COPY_BYTES(TARGET, SOURCE, COUNT) \
  asm volatile("cp.async.ca.shared.global [%0], [%1], " #COUNT ";" ::SHARED_ADDRESS(TARGET), "l"(SOURCE) : "memory")

// Closes a batch of copies; waits until at most this many batches are under way.
#define COMMIT_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(BATCHES) asm volatile("cp.async.wait_group " #BATCHES ";" ::: "memory")

uint pack_pair(float2 x) {
  uint bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(x.y), "f"(x.x));
  return bits;
}

uint4 pack_halves(float8 x) { return (uint4)(pack_pair(x.s01), pack_pair(x.s23), pack_pair(x.s45), pack_pair(x.s67)); }

#define LDMATRIX(NAME, SUFFIX)                                                   \
  uint4 NAME(local const uint4 *line) {                                               \
    uint a, b, c, d;                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" SUFFIX ".shared.b16 { %0, %1, %2, %3 }, [%4];" \
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : SHARED_ADDRESS(line) : "memory");     \
    return (uint4)(a, b, c, d);                                                       \
  }
LDMATRIX(ldmatrix, "")
LDMATRIX(ldmatrix_transposed, ".trans")

uint4 load_words(local const uint *p, int near, int far) { return (uint4)(p[0], p[near], p[far], p[near + far]); }

#define MMA(NAME, SHAPE)                                                                       \
  float4 NAME(uint4 a, uint2 b, float4 sum) {                                                       \
    float x = sum.x, y = sum.y, z = sum.z, w = sum.w;                                               \
    asm volatile("mma.sync.aligned." SHAPE ".f32 { %0, %1, %2, %3 }, { %4, %5, %6, %7 }, { %8, %9 }, { %0, %1, %2, %3 };" \
                 : "+f"(x), "+f"(y), "+f"(z), "+f"(w)                                               \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));                     \
    return (float4)(x, y, z, w);                                                                    \
  }
MMA(mma_f16, "m16n8k16.row.col.f32.f16.f16")
MMA(mma_truncating, "m16n8k8.row.col.f32.tf32.tf32")

int4 mma_i8(uint4 a, uint2 b, int4 sum) {
  int x = sum.x, y = sum.y, z = sum.z, w = sum.w;
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 { %0, %1, %2, %3 }, { %4, %5, %6, %7 }, { %8, %9 }, { %0, %1, %2, %3 };"
               : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (int4)(x, y, z, w);
}

// The instruction cuts its operands short, which would shrink every sum. So round them first.
uint round_to_tf32(uint bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(as_float(bits)));
  return bits;
}

float4 mma_tf32(uint4 a, uint2 b, float4 sum) {
  return mma_truncating((uint4)(round_to_tf32(a.x), round_to_tf32(a.y), round_to_tf32(a.z), round_to_tf32(a.w)),
                            (uint2)(round_to_tf32(b.x), round_to_tf32(b.y)), sum);
}

// Sixteen products of differences of bytes stay below 2^22. Added to 1.5 * 2^23 they are exact,
// and stand in the low bits of the result.
int4 mma_bytes(uint4 a, uint2 b) {
  return as_int4(mma_f16(a, b, (float4)0) + 12582912.0f) - 0x4B400000;
}

float shuffle_xor(float x, int distance) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(distance));
  return x;
}

// native_exp takes twice the instructions, to keep results below 1e-38.
float2 quick_exp(float2 x) {
  float a = x.x * M_LOG2E_F, b = x.y * M_LOG2E_F;
  asm("ex2.approx.ftz.f32 %0, %0; ex2.approx.ftz.f32 %1, %1;" : "+f"(a), "+f"(b));
  return (float2)(a, b);
}
