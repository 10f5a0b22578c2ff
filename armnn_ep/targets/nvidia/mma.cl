// GEMM in {{ tile.rows }}x{{ tile.columns }}x{{ tile.k }} tiles on tensor cores, {{ slots }} steps in flight.
// A warp sums {{ tile.subtile_rows }}x{{ tile.subtile_columns }}, in fragments of 16x8.
{% import "kernels/long_sums.cl" as long_sums %}
{% set down, across = tile.rows // tile.subtile_rows, tile.columns // tile.subtile_columns %}
{% set m, n, share = tile.subtile_rows // 16, tile.subtile_columns // 8, tile.k // tile.sliced_k %}
{% set integers = scalar != "float" %}
{# Four 8x8 matrices: 16 places across from `at`, and one instruction's K from k. #}
{% macro fragments(side, at, k_first) %}
{% set near, far = ("lane_id / 8 % 2", "lane_id / 16") %}
{% set across_half, k_half = (far, near) if k_first else (near, far) %}
{% if side.along_k %}
ldmatrix(ready + {{ side.start }} + ({{ at }} + lane_id % 8 + {{ across_half }} * 8) * {{ side.pitch }} + k / {{ width }} + {{ k_half }})
{%- elif width == 8 %}
ldmatrix_transposed(ready + {{ side.start }} + (k + lane_id % 8 + {{ k_half }} * 8) * {{ side.pitch }} + ({{ at }}) / 8 + {{ across_half }})
{%- else %}
load_words((local const uint *)(ready + {{ side.start }} + (k + lane_id % 4) * {{ side.pitch }}) + {{ at }} + lane_id / 4, {{ (16 * side.pitch, 8) | join(", ") if k_first else (8, 16 * side.pitch) | join(", ") }})
{%- endif %}
{% endmacro %}
{% do reserve("uint4", "shared", chunks, alignment=128) %}
{{ setup }}
const int lane_id = get_local_id(0) % 32, warp = get_local_id(0) / 32;
const int x = warp % {{ across }}, y = warp / {{ across }} % {{ down }}, slice = {{ "warp / %d" % (across * down) if tile.sliced_k > 1 else 0 }};
{{ scalar }}4 sums[{{ m }}][{{ n }}];
{% set sum = "sums[i / %d][i %% %d]" % (n, n) %}
#pragma unroll
for (int i = 0; i < {{ m * n }}; ++i) {{ sum }} = 0;
{% if period %}
{{ long_sums.declare("totals", "float4", m * n) }}
bool has_carried = false;
{% endif %}

int slot = 0;
for (int step = {{ first_step }}; step < {{ last_step }} + {{ slots - 1 }}; ++step) {
  local uint4 *filling = shared + slot * {{ slot_size }};
  slot = slot == {{ slots - 1 }} ? 0 : slot + 1;
  local const uint4 *ready = shared + slot * {{ slot_size }};
  const bool is_ready = step >= {{ first_step }} + {{ slots - 1 }};
  if (is_ready) {
    AWAIT_COPIES({{ slots - 2 }});
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  {{ fetch | indent(2) }}
  COMMIT_COPIES();
  if (is_ready) {
#pragma unroll
    for (int offset = 0; offset < {{ share }}; offset += {{ 2 * width }}) {
      const int k = slice * {{ share }} + offset;
{% for i in range(m) %}
      const uint4 a{{ i }} = {{ fragments(a, "y * %d + %d" % (tile.subtile_rows, 16 * i), false) }}{{ " ^ 0x80808080u" if flips == "a" }};
{% endfor %}
{% for j in range(n // 2) %}
      const uint4 b{{ j }} = {{ fragments(b, "x * %d + %d" % (tile.subtile_columns, 16 * j), true) }}{{ " ^ 0x80808080u" if flips == "b" }};
{% endfor %}
{% for i in range(m) %}
{% for j in range(n) %}
{% set operands = "a%d, b%d.%s" % (i, j // 2, "hi" if j % 2 else "lo") %}
{% if integers and width == 8 %}
      sums[{{ i }}][{{ j }}] += mma_bytes({{ operands }});
{% else %}
      sums[{{ i }}][{{ j }}] = {{ tile.family }}({{ operands }}, sums[{{ i }}][{{ j }}]);
{% endif %}
{% endfor %}
{% endfor %}
    }
  }
  {{ deposit | indent(2) }}
{% if period %}
  if ((step - {{ first_step }}) % {{ period }} == 0 && step > {{ first_step }}) {
    {{ long_sums.carry("totals", "float4", m * n, sum) | indent(4) }}
    has_carried = true;
  }
{% endif %}
}
{% if period %}
if (has_carried) {
  {{ long_sums.restore("totals", m * n, sum) | indent(2) }}
}
{% endif %}

// Sixteen rows of each warp at a time pass through local memory, to leave as whole vectors.
{% set pitch = tile.subtile_columns + 8 %}
{% set per_warp, vectors = 16 * pitch, tile.columns // out %}
local {{ scalar }} *staged = (local {{ scalar }} *)shared;
#pragma unroll 1
for (int band = 0; band < {{ m }}; ++band) {
  barrier(CLK_LOCAL_MEM_FENCE);
  local {{ scalar }}2 *mine = (local {{ scalar }}2 *)(staged + warp * {{ per_warp }} + lane_id / 4 * {{ pitch }}) + lane_id % 4;
{% for i in range(m) %}
  if (band == {{ i }}) {
{% for j in range(n) %}
    mine[{{ 4 * j }}] = sums[{{ i }}][{{ j }}].lo, mine[{{ 4 * j + 4 * pitch }}] = sums[{{ i }}][{{ j }}].hi;
{% endfor %}
  }
{% endfor %}
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
  for (int first = 0; first < {{ down * 16 * vectors }}; first += {{ tile.items }}) {
    const uint i = first + get_local_id(0), line = i / {{ vectors }}, place = i % {{ vectors }} * {{ out }};
    if (i < {{ down * 16 * vectors }}) {
      local const {{ scalar }} *from = staged + (line / 16 * {{ across }} + place / {{ tile.subtile_columns }}) * {{ per_warp }}
                                     + line % 16 * {{ pitch }} + place % {{ tile.subtile_columns }};
      {{ scalar }}{{ out }} total = *(local const {{ scalar }}{{ out }} *)from;
#pragma unroll
      for (int other = 1; other < {{ tile.sliced_k }}; ++other)
        total += *(local const {{ scalar }}{{ out }} *)(from + other * {{ down * across * per_warp }});
      const int row = {{ first_row }} + line / 16 * {{ tile.subtile_rows }} + band * 16 + line % 16, column = {{ first_column }} + place;
      {{ epilogue | indent(6) }}
    }
  }
}
