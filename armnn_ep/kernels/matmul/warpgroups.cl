// Matmul in {{ tile.rows }}x{{ tile.columns }}x64 tiles on tensor cores, {{ tile.stages }} steps in flight. A warpgroup sums 64 rows.
{% set stages, ahead = tile.stages, tile.ahead %}
{% set stage, pitch, vectors = (tile.rows + tile.columns) * 8, tile.columns + 8, tile.columns // out %}
{% macro place(slot) %}
local uint4 *filling = shared + {{ slot }} * {{ stage }};
{{ fetch }}
COMMIT_COPIES();
{{ deposit }}
{%- endmacro %}
{% do reserve("uint4", "shared", [stages * stage, tile.rows * pitch // 4] | max, alignment=1024) %}
{{ setup }}
const int lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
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
  const ulong a = describe(shared + ready * {{ stage }} + warp / 4 * 512), b = describe(shared + ready * {{ stage }} + {{ tile.rows * 8 }});
  BEGIN_PRODUCTS();
{% for k in range(4) %}
  MULTIPLY_TILES{{ tile.columns }}(sums, a + {{ k * (2 if left.along_depth else 128) }}, b + {{ k * (2 if right.along_depth else 128) }}, {{ 1 - left.along_depth }}, {{ 1 - right.along_depth }});
{% endfor %}
  COMMIT_PRODUCTS();
  {{ place("free") | indent(2) }}
  AWAIT_PRODUCTS({{ stages - ahead - 1 }});
  ready = ready == {{ stages - 1 }} ? 0 : ready + 1;
  free = free == {{ stages - 1 }} ? 0 : free + 1;
}
AWAIT_PRODUCTS(0);

// The sums pass through local memory, to leave as whole vectors.
barrier(CLK_LOCAL_MEM_FENCE);
local float *staged = (local float *)shared;
local float2 *mine = (local float2 *)(staged + (warp * 16 + lane / 4) * {{ pitch }}) + lane % 4;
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
