// wgmma, which only compute capability 9.0 has. See the PTX ISA, under "Asynchronous Warpgroup Level
// Matrix Multiply-Accumulate Instructions".

// They need the target sm_90a, which the driver takes only from a binary. sm_90a.py deletes this
// text from the binary.
#define ONLY_90A "trap; // sm_90a "

// Where a tile starts, that its blocks are 8192 bytes apart and its groups of eight lines 1024, and
// that its lines of 128 bytes are swizzled.
ulong matrix_descriptor(local const uint4 *tile) { return ((uint)(size_t)tile & 0x3FFFF) / 16 | 512L << 16 | 64L << 32 | 1L << 62; }

// Lets the tensor cores see what this work-item put in local memory.
#define PUBLISH_TILES() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")
#define WGMMA_FENCE() asm volatile(ONLY_90A "wgmma.fence.sync.aligned;" ::: "memory")
#define WGMMA_COMMIT() asm volatile(ONLY_90A "wgmma.commit_group.sync.aligned;" ::: "memory")
#define WGMMA_WAIT(BATCHES) asm volatile(ONLY_90A "wgmma.wait_group.sync.aligned " #BATCHES ";" ::: "memory")

// Keeps the compiler from reading a sum before the wait for it.
float settled(float sum) {
  asm volatile("" : "+f"(sum) :: "memory");
  return sum;
}

{% for columns in (64, 128, 192, 256) %}
{% set count = columns // 2 %}
#define WGMMA{{ columns }}(SUMS, A, B, A_ACROSS, B_ACROSS) \
  asm volatile(ONLY_90A "wgmma.mma_async.sync.aligned.m64n{{ columns }}k16.f32.f16.f16 {{ '{%' ~ range(count) | join(', %') ~ '}' }}, " \
               "%{{ count }}, %{{ count + 1 }}, 1, 1, 1, " #A_ACROSS ", " #B_ACROSS ";" \
               : "+f"(SUMS[{{ range(count) | join(']), "+f"(SUMS[') }}]) : "l"(A), "l"(B))
{% endfor %}
