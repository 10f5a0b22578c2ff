// TMA fetches a whole tile by a tensor map: 128 bytes that describe an array. See the PTX ISA, under
// cp.async.bulk.tensor, tensormap.replace and mbarrier.

#define SYNC_WARP() asm volatile("bar.warp.sync -1;" ::: "memory")

#define SET_FIELD(NAME, VALUE) asm volatile(ONLY_90A "tensormap.replace.tile." NAME " [%0], " #VALUE ";" ::SHARED_ADDRESS(draft) : "memory")
#define SET_AXIS(NAME, AXIS, VALUE) \
  asm volatile(ONLY_90A "tensormap.replace.tile." NAME " [%0], " #AXIS ", %1;" ::SHARED_ADDRESS(draft), VALUE : "memory")

// Of halves that lie `pitches` apart on the outer axes, and arrive in swizzled lines of 128 bytes.
// A whole warp calls this. The driver has no call that would make one on the host.
void make_tensor_map(global uint4 *map, local uint4 *draft, global const half *data, int3 extents, long2 pitches, int3 tile) {
  ((local uint *)draft)[get_local_id(0) % 32] = 0;
  SYNC_WARP();
  if (get_local_id(0) % 32 == 0) {
    asm volatile(ONLY_90A "tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%0], %1;" ::SHARED_ADDRESS(draft), "l"(data) : "memory");
    SET_FIELD("rank.shared::cta.b1024.b32", 2);  // less one
    SET_FIELD("elemtype.shared::cta.b1024.b32", 6);
    SET_FIELD("swizzle_mode.shared::cta.b1024.b32", 3);
    SET_FIELD("interleave_layout.shared::cta.b1024.b32", 0);
    SET_FIELD("fill_mode.shared::cta.b1024.b32", 0);
{% for axis in range(3) %}
    SET_AXIS("global_dim.shared::cta.b1024.b32", {{ axis }}, "r"(extents.s{{ axis }}));
    SET_AXIS("box_dim.shared::cta.b1024.b32", {{ axis }}, "r"(tile.s{{ axis }}));
    SET_AXIS("element_stride.shared::cta.b1024.b32", {{ axis }}, "r"(1));
{% endfor %}
    SET_AXIS("global_stride.shared::cta.b1024.b64", 0, "l"(2 * pitches.s0));
    SET_AXIS("global_stride.shared::cta.b1024.b64", 1, "l"(2 * pitches.s1));
  }
  SYNC_WARP();
  asm volatile(ONLY_90A "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
               ::"l"(map), SHARED_ADDRESS(draft) : "memory");
}

// Makes TMA forget what it knew of this address.
#define ACQUIRE_TENSOR_MAP(MAP) asm volatile(ONLY_90A "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(MAP) : "memory")

// An mbarrier counts the bytes that arrive, and ends a round when all that it expects are there.
#define MBARRIER_INIT(MBARRIER) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::SHARED_ADDRESS(MBARRIER) : "memory")
#define MBARRIER_EXPECT(MBARRIER, BYTES) \
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], " #BYTES ";" ::SHARED_ADDRESS(MBARRIER) : "memory")
// A tile that never arrives ends the launch with an error, instead of hanging the GPU.
#define MBARRIER_WAIT(MBARRIER, ROUND) \
  asm volatile("{ .reg .pred done; .reg .u32 tries; mov.u32 tries, 0;" \
               " again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @done bra arrived;" \
               " add.u32 tries, tries, 1; setp.lt.u32 done, tries, 0x100000; @done bra again; trap; arrived: }" \
               ::SHARED_ADDRESS(MBARRIER), "r"(ROUND) : "memory")

// Zeros, where the tile passes the array's edge.
void tma_load(local uint4 *target, global const uint4 *map, int3 start, local ulong *mbarrier) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, { %2, %3, %4 }], [%5];"
               ::SHARED_ADDRESS(target), "l"(map), "r"(start.x), "r"(start.y), "r"(start.z), SHARED_ADDRESS(mbarrier) : "memory");
}
