// GEMM in {{ tile.rows }}x{{ tile.columns }}x64 tiles on tensor cores, {{ tile.pipeline_stages }} steps in flight. A warpgroup sums 64 rows.
{% set slots = tile.pipeline_stages %}
{% set slot_size, pitch, vectors = (tile.rows + tile.columns) * 8, tile.columns + 8, tile.columns // out %}
{% macro place(slot) %}
local uint4 *filling = shared + {{ slot }} * {{ slot_size }};
{{ fetch }}
COMMIT_COPIES();
{{ deposit }}
{%- endmacro %}
{% do reserve("uint4", "shared", [slots * slot_size, tile.rows * pitch // 4] | max, alignment=1024) %}
{{ setup }}
const int lane_id = get_local_id(0) % 32, warp = get_local_id(0) / 32;
float sums[{{ tile.columns // 2 }}];
#pragma unroll
for (int i = 0; i < {{ tile.columns // 2 }}; ++i) sums[i] = 0;

#pragma unroll 1
for (int step = {{ first_step }}; step < {{ first_step }} + {{ ahead }}; ++step) {
  {{ place("(step - %s)" % first_step) | indent(2) }}
}
int ready = 0, free = {{ ahead }};
#pragma unroll 1
for (int step = {{ first_step }} + {{ ahead }}; step < {{ last_step }} + {{ ahead }}; ++step) {
  AWAIT_COPIES({{ ahead - 1 }});
  PUBLISH_TILES();
  barrier(CLK_LOCAL_MEM_FENCE);
  const ulong a = matrix_descriptor(shared + ready * {{ slot_size }} + warp / 4 * 512), b = matrix_descriptor(shared + ready * {{ slot_size }} + {{ tile.rows * 8 }});
  WGMMA_FENCE();
{% for k in range(4) %}
  WGMMA{{ tile.columns }}(sums, a + {{ k * (2 if a.along_k else 128) }}, b + {{ k * (2 if b.along_k else 128) }}, {{ 1 - a.along_k }}, {{ 1 - b.along_k }});
{% endfor %}
  WGMMA_COMMIT();
  {{ place("free") | indent(2) }}
  WGMMA_WAIT({{ slots - ahead - 1 }});
  ready = ready == {{ slots - 1 }} ? 0 : ready + 1;
  free = free == {{ slots - 1 }} ? 0 : free + 1;
}
WGMMA_WAIT(0);

// The sums pass through local memory, to leave as whole vectors.
barrier(CLK_LOCAL_MEM_FENCE);
local float *staged = (local float *)shared;
local float2 *mine = (local float2 *)(staged + (warp * 16 + lane_id / 4) * {{ pitch }}) + lane_id % 4;
#pragma unroll
for (int i = 0; i < {{ tile.columns // 2 }}; i += 2) mine[i / 4 * 4 + i / 2 % 2 * {{ 4 * pitch }}] = (float2)(settled(sums[i]), settled(sums[i + 1]));
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
for (int first = 0; first < {{ tile.rows * vectors }}; first += {{ tile.items }}) {
  const uint i = first + get_local_id(0);
  const int row = min({{ first_row }} + (int)(i / {{ vectors }}), {{ rows }} - 1);
  const int column = min({{ first_column }} + (int)(i % {{ vectors }}) * {{ out }}, {{ last_column }});
  const float{{ out }} total = *(local const float{{ out }} *)(staged + (row - {{ first_row }}) * {{ pitch }} + column - {{ first_column }});
  {{ epilogue | indent(2) }}
}
