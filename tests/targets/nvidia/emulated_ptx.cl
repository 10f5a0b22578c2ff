// preludes/mma.cl in portable OpenCL C, so that the tensor-core schedules run without NVIDIA's GPUs.
// Threads exchange values through `exchange`, which the test declares in each kernel.

// For the rest of the program. PoCL would take minutes to optimise the unrolled barriers.
#pragma clang optimize off

#define LANE (get_local_id(0) % 32)
#define WARP (exchange + get_local_id(0) / 32 * 32)
#define COMMIT_COPIES()
#define AWAIT_COPIES(BATCHES)
#define quick_exp exp

void copy_async(local uint4 *target, global const void *source, int valid) {
  *target = valid ? *(global const uint4 *)source : 0;
}

#define COPY_BYTES(TARGET, SOURCE, COUNT) *(local char##COUNT *)(TARGET) = *(global const char##COUNT *)(SOURCE)

uint4 pack_halves(float8 x) {
  uint4 bits;
  vstore_half8(x, 0, (half *)&bits);
  return bits;
}

uint4 load_words(local const uint *p, int near, int far) { return (uint4)(p[0], p[near], p[far], p[near + far]); }

void publish(local uint8 *exchange, uint8 value) {
  barrier(CLK_LOCAL_MEM_FENCE);
  exchange[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
}

uint4 emulated_load(local uint8 *exchange, local const uint4 *line, bool transposed) {
  publish(exchange, (uint8)(*line, *line));
  ushort8 result;
  for (int i = 0; i < 8; ++i) {
    const int row = LANE / 4, column = LANE % 4 * 2 + i % 2;
    ((ushort *)&result)[i] = ((local ushort *)(WARP + i / 2 * 8 + (transposed ? column : row)))[transposed ? row : column];
  }
  return as_uint4(result);
}
#define ldmatrix(line) emulated_load(exchange, line, false)
#define ldmatrix_transposed(line) emulated_load(exchange, line, true)

float fragment(local uint8 *lane, int word, int k, bool halves) {
  return halves ? vload_half(2 * word + k % 2, (local half *)lane) : ((local float *)lane)[word];
}

float4 emulated_multiply(local uint8 *exchange, uint4 a, uint2 b, float4 sum, bool halves) {
  publish(exchange, (uint8)(a, b, b));
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < (halves ? 16 : 8); ++k) {
      const int word = halves ? k / 2 : k, column = LANE % 4 * 2 + i % 2;
      ((float *)&sum)[i] += fragment(WARP + LANE / 4 * 4 + word % 4, i / 2 + word / 4 * 2, k, halves)
                          * fragment(WARP + column * 4 + word % 4, 4 + word / 4, k, halves);
    }
  }
  return sum;
}
#define mma_f16(a, b, sum) emulated_multiply(exchange, a, b, sum, true)
#define mma_tf32(a, b, sum) emulated_multiply(exchange, a, b, sum, false)
#define mma_bytes(a, b) convert_int4(mma_f16(a, b, (float4)0))

int4 emulated_bytes(local uint8 *exchange, uint4 a, uint2 b, int4 sum) {
  publish(exchange, (uint8)(a, b, b));
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < 32; ++k)
      ((int *)&sum)[i] += ((local uchar *)(WARP + LANE / 4 * 4 + k / 4 % 4))[(i / 2 + k / 16 * 2) * 4 + k % 4]
                        * ((local char *)(WARP + (LANE % 4 * 2 + i % 2) * 4 + k / 4 % 4))[(4 + k / 16) * 4 + k % 4];
  return sum;
}
#define mma_i8(a, b, sum) emulated_bytes(exchange, a, b, sum)

float emulated_shuffle(local uint8 *exchange, float x, int distance) {
  publish(exchange, (uint8)as_uint(x));
  return as_float(WARP[LANE ^ distance].s0);
}
#define shuffle_xor(x, distance) emulated_shuffle(exchange, x, distance)

// preludes/wgmma.cl. A description is only the tile's place in the kernel's `shared`.

#define matrix_descriptor(tile) ((tile) - shared)
#define settled(sum) (sum)
#define PUBLISH_TILES()
#define WGMMA_FENCE()
#define WGMMA_COMMIT()
#define WGMMA_WAIT(BATCHES)

float swizzled(local uint4 *shared, int start, int across, int k, bool runs_across) {
  const int plain = start * 8 + (runs_across ? across / 64 * 4096 + k * 64 + across % 64 : across * 64 + k);
  return vload_half(plain ^ plain / 64 % 8 * 8, (local half *)shared);
}

void emulated_tiles(local uint4 *shared, int columns, float *sums, int a, int b, bool a_across, bool b_across) {
  for (int i = 0; i < columns / 2; ++i) {
    const int row = get_local_id(0) / 32 % 4 * 16 + LANE / 4 + i / 2 % 2 * 8, column = i / 4 * 8 + LANE % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) sums[i] += swizzled(shared, a, row, k, a_across) * swizzled(shared, b, column, k, b_across);
  }
}
#define WGMMA64(S, A, B, X, Y) emulated_tiles(shared, 64, S, A, B, X, Y)
#define WGMMA128(S, A, B, X, Y) emulated_tiles(shared, 128, S, A, B, X, Y)
#define WGMMA192(S, A, B, X, Y) emulated_tiles(shared, 192, S, A, B, X, Y)
#define WGMMA256(S, A, B, X, Y) emulated_tiles(shared, 256, S, A, B, X, Y)

// preludes/tma.cl. A tile is there as soon as the work-item that asked for it reaches a barrier.

#define SYNC_WARP() barrier(CLK_LOCAL_MEM_FENCE)
#define MBARRIER_WAIT(MBARRIER, ROUND) barrier(CLK_LOCAL_MEM_FENCE)
#define ACQUIRE_TENSOR_MAP(MAP)
#define MBARRIER_INIT(MBARRIER)
#define MBARRIER_EXPECT(MBARRIER, BYTES)

typedef struct {
  global const ushort *data;
  int3 extents, tile;
  long2 pitches;
} Map;

void make_tensor_map(global uint4 *map, local uint4 *draft, global const half *data, int3 extents, long2 pitches, int3 tile) {
  *(global Map *)map = (Map){(global const ushort *)data, extents, tile, pitches};
}

void tma_load(local uint4 *target, global const uint4 *place, int3 start, local ulong *mbarrier) {
  const Map map = *(global const Map *)place;
  for (int i = 0; i < map.tile.x * map.tile.y * map.tile.z; ++i) {
    const int3 at = start + (int3)(i % map.tile.x, i / map.tile.x % map.tile.y, i / map.tile.x / map.tile.y);
    ((local ushort *)target)[i ^ i / 64 % 8 * 8] = all(at < map.extents) ? map.data[at.x + at.y * map.pitches.x + at.z * map.pitches.y] : 0;
  }
}
