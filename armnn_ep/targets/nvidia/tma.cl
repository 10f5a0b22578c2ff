// GEMM in {{ tile.rows }}x{{ tile.columns }}x64 tiles on tensor cores. A warpgroup sums 64 rows.
// A group takes tile after tile, and stays {{ tile.pipeline_stages }} steps ahead with its fetches, also while it stores.
{% set slots, slot_size, warps = tile.pipeline_stages, (tile.rows + tile.columns) * 8, tile.rows // 16 %}
{% macro fetch() %}
if (get_local_id(0) == 0 && coming < tiles) {
  local uint4 *filling = shared + free * {{ slot_size }};
  MBARRIER_EXPECT(mbarriers + free, {{ slot_size * 16 }});
  tma_load(filling, maps, (int3)(coming_step * 64, coming_row, 0), mbarriers + free);
  tma_load(filling + {{ tile.rows * 8 }}, maps + 8, (int3)(0, coming_step * 64, coming_panel), mbarriers + free);
}
free = free == {{ slots - 1 }} ? 0 : free + 1;
if (++coming_step == steps) {
  coming_step = 0, coming += {{ groups }};
  coming_row = coming / across * {{ tile.rows }}, coming_panel = coming % across * {{ tile.columns // 64 }};
}
{%- endmacro %}
{# Where four of a warp's 16x64 sums wait. They are shuffled, to spread both writes and reads over the banks. #}
{% macro staged(line, four) %}
(band + ({{ line }}) * 16 + (({{ four }}) ^ ({{ line }}) % 4 * 2 ^ ({{ four }}) / 8))
{%- endmacro %}
{% do reserve("uint4", "shared", slots * slot_size + warps * 256 + slots, alignment=1024) %}
{{ setup }}
const uint lane_id = get_local_id(0) % 32, warp = get_local_id(0) / 32;
const uint across = {{ across }}, tiles = {{ tiles }}, steps = {{ steps }};
local float4 *band = (local float4 *)shared + {{ slots * slot_size }} + warp * 256;
local ulong *mbarriers = (local ulong *)(shared + {{ slots * slot_size + warps * 256 }});
global uint4 *maps = (global uint4 *){{ maps }} + group_id * 16;
{% for side in sides %}
if (warp == {{ loop.index0 }})
  make_tensor_map(maps + {{ 8 * loop.index0 }}, (local uint4 *)band, {{ side.data }}, (int3)({{ side.extents }}), (long2)({{ side.pitches }}), (int3)({{ side.tile }}));
{% endfor %}
if (get_local_id(0) == 64) {
  for (int i = 0; i < {{ slots }}; ++i) MBARRIER_INIT(mbarriers + i);
  PUBLISH_TILES();
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
if (get_local_id(0) == 0) {
  ACQUIRE_TENSOR_MAP(maps);
  ACQUIRE_TENSOR_MAP(maps + 8);
}

uint coming = group_id, coming_step = 0, free = 0, ready = 0, round = 0;
uint coming_row = coming / across * {{ tile.rows }}, coming_panel = coming % across * {{ tile.columns // 64 }};
#pragma unroll 1
for (int i = 0; i < {{ slots }}; ++i) {
  {{ fetch() | indent(2) }}
}
#pragma unroll 1
for (uint number = group_id; number < tiles; number += {{ groups }}) {
  float sums[{{ tile.columns // 2 }}];
#pragma unroll
  for (int i = 0; i < {{ tile.columns // 2 }}; ++i) sums[i] = 0;
#pragma unroll 1
  for (uint step = 0; step < steps; ++step) {
    MBARRIER_WAIT(mbarriers + ready, round);
    const ulong a = matrix_descriptor(shared + ready * {{ slot_size }} + warp / 4 * 512), b = matrix_descriptor(shared + ready * {{ slot_size }} + {{ tile.rows * 8 }});
    WGMMA_FENCE();
{% for k in range(4) %}
    WGMMA{{ tile.columns }}(sums, a + {{ k * 2 }}, b + {{ k * 128 }}, 0, 1);
{% endfor %}
    WGMMA_COMMIT();
    WGMMA_WAIT(1);
    if (step > 0) {
      barrier(CLK_LOCAL_MEM_FENCE);
      {{ fetch() | indent(6) }}
    }
    if (++ready == {{ slots }}) ready = 0, round ^= 1;
  }
  WGMMA_WAIT(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  {{ fetch() | indent(2) }}

  // The sums pass through local memory, to leave as whole vectors.
  const int first_row = number / across * {{ tile.rows }} + warp * 16;
#pragma unroll 1
  for (int part = 0; part < {{ tile.columns // 64 }}; ++part) {
    const int first_column = number % across * {{ tile.columns }} + part * 64;
    SYNC_WARP();
{% for part in range(tile.columns // 64) %}
    if (part == {{ part }}) {
#pragma unroll
      for (int i = 0; i < 32; i += 2)
        ((local float2 *){{ staged("lane_id / 4 + i / 2 % 2 * 8", "i / 4 * 2 + lane_id % 4 / 2") }})[lane_id % 2] =
            (float2)(settled(sums[{{ part * 32 }} + i]), settled(sums[{{ part * 32 }} + i + 1]));
    }
{% endfor %}
    SYNC_WARP();
    if (first_row < {{ rows }} && first_column < {{ columns }}) {
#pragma unroll
      for (int first = 0; first < {{ 16 * 64 // out }}; first += 32) {
        const int row = min(first_row + (int)((first + lane_id) / {{ 64 // out }}), {{ rows }} - 1);
        const int column = min(first_column + (int)(lane_id % {{ 64 // out }}) * {{ out }}, {{ last_column }});
        const uint line = row - first_row, four = (column - first_column) / 4;
        const float{{ out }} total = (float{{ out }})(*{{ staged("line", "four") }}{{ ", *" ~ staged("line", "four + 1") if out == 8 else "" }});
        {{ epilogue | indent(8) }}
      }
    }
  }
}
