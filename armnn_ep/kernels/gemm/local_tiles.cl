// GEMM in {{ tile.rows }}x{{ tile.columns }}x{{ tile.k }} tiles of local memory, double-buffered.
// A work-item sums {{ tile.subtile_rows }}x{{ tile.subtile_columns }}, in runs of four that are spread out to avoid bank conflicts.
{% import "kernels/long_sums.cl" as long_sums %}
{% set row_runs, column_runs = tile.subtile_rows // 4, tile.subtile_columns // 4 %}
{% set down, across = tile.rows // tile.subtile_rows, tile.columns // tile.subtile_columns %}
{% set slot_size, results = tile.k * (pitch.a + pitch.b), tile.rows * tile.columns // 4 %}
{% set share = tile.k // tile.sliced_k %}
{% do reserve(vector, "shared", [2 * slot_size, tile.sliced_k * results if tile.sliced_k > 1 else 0] | max) %}
{{ setup }}
const int member = get_local_id(0) % {{ down * across }}, slice = {{ "get_local_id(0) / %d" % (down * across) if tile.sliced_k > 1 else 0 }};
// Four neighbours make a square. Local memory can broadcast a vector to a pair of them.
{% if down % 2 == 0 %}
const int x = member / 2 % {{ across }}, y = member / {{ 2 * across }} * 2 + member % 2;
{% else %}
const int x = member % {{ across }}, y = member / {{ across }};
{% endif %}
{{ vector }} sums[{{ tile.subtile_rows }}][{{ column_runs }}];
{% set count, sum = tile.subtile_rows * column_runs, "sums[i / %d][i %% %d]" % (column_runs, column_runs) %}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) {{ sum }} = 0;
{% if period %}
{{ long_sums.declare("totals", vector, count) }}
bool has_carried = false;
{% endif %}

// Each round fetches one step into registers while it multiplies the step before.
#pragma unroll 1
for (int step = {{ first_step }}; step <= {{ last_step }}; ++step) {
  {{ fetch | indent(2) }}
  if (step > {{ first_step }}) {
    local const {{ vector }} *a_tile = shared + (~step & 1) * {{ slot_size }} + slice * {{ share * pitch.a }} + y;
    local const {{ vector }} *b_tile = shared + (~step & 1) * {{ slot_size }} + {{ start.b }} + slice * {{ share * pitch.b }} + x;
#pragma unroll 4  // More is no faster, and takes longer to build.
    for (int k = 0; k < {{ share }}; ++k) {
{% for r in range(row_runs) %}
      const {{ vector }} a{{ r }} = a_tile[k * {{ pitch.a }} + {{ r * down }}];
{% endfor %}
{% for c in range(column_runs) %}
      const {{ vector }} b{{ c }} = b_tile[k * {{ pitch.b }} + {{ c * across }}];
{% endfor %}
{% for r in range(tile.subtile_rows) %}
{% for c in range(column_runs) %}
      sums[{{ r }}][{{ c }}] += a{{ r // 4 }}.s{{ r % 4 }} * b{{ c }};
{% endfor %}
{% endfor %}
    }
  }
  local {{ vector }} *filling = shared + (step & 1) * {{ slot_size }};
  {{ deposit | indent(2) }}
  barrier(CLK_LOCAL_MEM_FENCE);
{% if period %}
  if ((step - {{ first_step }}) % {{ period }} == 0 && step > {{ first_step }} && step < {{ last_step }}) {
    {{ long_sums.carry("totals", vector, count, sum) | indent(4) }}
    has_carried = true;
  }
{% endif %}
}
{% if period %}
if (has_carried) {
  {{ long_sums.restore("totals", count, sum) | indent(2) }}
}
{% endif %}

#pragma unroll
for (int i = 0; i < {{ count }}; ++i) {
  const int r = i / {{ column_runs }}, c = i % {{ column_runs }};
  const int tile_row = (y + r / 4 * {{ down }}) * 4 + r % 4, tile_vector = x + c * {{ across }};
{% if tile.sliced_k > 1 %}
  shared[slice * {{ results }} + tile_row * {{ tile.columns // 4 }} + tile_vector] = sums[r][c];
}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
for (int i = get_local_id(0); i < {{ results }}; i += {{ tile.items }}) {
  const int tile_row = i / {{ tile.columns // 4 }}, tile_vector = i % {{ tile.columns // 4 }};
  {{ vector }} total = shared[i];
#pragma unroll
  for (int other = 1; other < {{ tile.sliced_k }}; ++other) total += shared[other * {{ results }} + i];
{% else %}
  const {{ vector }} total = sums[r][c];
{% endif %}
  const int row = {{ first_row }} + tile_row, column = {{ first_column }} + tile_vector * 4;
  {{ epilogue | indent(2) }}
}
