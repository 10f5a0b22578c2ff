// Matmul in {{ tile.rows }}x{{ tile.columns }}x{{ tile.depth }} tiles of local memory, double-buffered.
// A work-item sums {{ tile.item_rows }}x{{ tile.item_columns }}, in runs of four that are spread over the tile to avoid bank conflicts.
{% set row_runs, column_runs = tile.item_rows // 4, tile.item_columns // 4 %}
{% set down, across = tile.rows // tile.item_rows, tile.columns // tile.item_columns %}
local {{ vector }} left[2][{{ tile.depth }}][{{ tile.rows // 4 + 1 }}];
local {{ vector }} right[2][{{ tile.depth }}][{{ tile.columns // 4 + 1 }}];
{{ setup }}
{% if across > 8 and down % 4 == 0 %}
// 32 neighbours cover 4x8 items, so that they read few distinct words of both tiles.
const int x = get_local_id(0) % 8 + get_local_id(0) / 32 % {{ across // 8 }} * 8;
const int y = get_local_id(0) / 8 % 4 + get_local_id(0) / {{ 4 * across }} * 4;
{% else %}
const int x = get_local_id(0) % {{ across }}, y = get_local_id(0) / {{ across }};
{% endif %}
{{ vector }} sums[{{ tile.item_rows }}][{{ column_runs }}];
#pragma unroll
for (int i = 0; i < {{ tile.item_rows * column_runs }}; ++i) sums[i / {{ column_runs }}][i % {{ column_runs }}] = 0;

// Each round fetches one step into registers while it multiplies the step before.
for (int step = {{ first_step }}; step <= {{ last_step }}; ++step) {
{% for piece in pieces %}
  {{ vector }} piece{{ loop.index0 }};
{% endfor %}
  if (step < {{ last_step }}) {
    {{ fetch | indent(4) }}
  }
  if (step > {{ first_step }}) {
#pragma unroll
    for (int k = 0; k < {{ tile.depth }}; ++k) {
{% for r in range(row_runs) %}
      const {{ vector }} a{{ r }} = left[~step & 1][k][y + {{ r * down }}];
{% endfor %}
{% for c in range(column_runs) %}
      const {{ vector }} b{{ c }} = right[~step & 1][k][x + {{ c * across }}];
{% endfor %}
{% for r in range(tile.item_rows) %}
{% for c in range(column_runs) %}
      sums[{{ r }}][{{ c }}] += a{{ r // 4 }}.s{{ r % 4 }} * b{{ c }};
{% endfor %}
{% endfor %}
    }
  }
  if (step < {{ last_step }}) {
{% for piece in pieces %}
{% set name = "piece%d" % loop.index0 %}
    if ({{ piece.exists }}) {
{% if piece.along_depth %}
{% for lane in range(4) %}
      ((local {{ scalar }} *){{ piece.side }}[step & 1][{{ piece.depth }} + {{ lane }}])[{{ piece.across }}] = {{ name }}.s{{ lane }};
{% endfor %}
{% else %}
      {{ piece.side }}[step & 1][{{ piece.depth }}][{{ piece.across }}] = {{ name }};
{% endif %}
    }
{% endfor %}
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

#pragma unroll
for (int i = 0; i < {{ tile.item_rows * column_runs }}; ++i) {
  const int r = i / {{ column_runs }}, c = i % {{ column_runs }};
  const int row = {{ first_row }} + (y + r / 4 * {{ down }}) * 4 + r % 4;
  const int column = {{ first_column }} + (x + c * {{ across }}) * 4;
  const {{ vector }} total = sums[r][c];
  {{ epilogue | indent(2) }}
}
