// FlashAttention for {{ tile.rows }} queries, {{ tile.keys }} keys at a time. {{ tile.across }} work-items share {{ tile.subtile_rows }} queries.
// Each takes {{ tile.subtile_keys }} of the keys for the scores, and then its share of the features for the sums.
{% set d, w, down, across, m, n = head_size // 4, value_size // 4, tile.down, tile.across, tile.subtile_rows, tile.subtile_keys %}
{% set vectors, pitch = (w + across - 1) // across, tile.keys // 4 + 1 %}
{% import "kernels/long_sums.cl" as long_sums %}
{% from "kernels/attention/staging.cl" import each_vector %}
{% macro stage(name, first, tokens, count, padded) %}
{% call each_vector(first, tokens, count, items) %}
{{ fetch[name] }}
{{ name }}_tile[i{{ " + i / %d" % count if padded }}] = fetched;
{% endcall %}
{% endmacro %}
{% do reserve("float4", "query_tile", tile.rows * (d + 1)) %}
{% do reserve("float4", "totals", tile.rows * across // 4) %}
{% set heir, other = ("value", "weight") if are_wide else ("weight", "value") %}
{% set lengths = {"value": tile.keys * w, "weight": tile.rows * pitch} %}
{% do reserve("float4", other + "_tile", lengths[other]) %}
{% do reserve("float4", "key_tile", [tile.keys * (d + 1), lengths[heir]] | max) %}
local float4 *{{ heir }}_tile = key_tile;  // The keys have been used by the time that it is filled.
{{ setup }}
const int x = get_local_id(0) / 2 % {{ across }}, y = get_local_id(0) / {{ 2 * across }} * 2 + get_local_id(0) % 2;  // as in gemm/local_tiles.cl
float4 sums[{{ m }}][{{ vectors }}], fetched;
float running_max[{{ m }}], weights[{{ m }}];  // The largest score so far, and this item's sum of exp(score - top).
{{ stage("query", first_row, tile.rows, d, true) }}
#pragma unroll
for (int i = 0; i < {{ m * vectors }}; ++i) sums[i % {{ m }}][i / {{ m }}] = weights[i % {{ m }}] = 0, running_max[i % {{ m }}] = -FLT_MAX;
{% if run %}
{% if has_room_for_totals %}
float4 sum_totals[{{ m * vectors }}];
float weight_totals[{{ m }}];
{% else %}
{{ long_sums.declare("sum_totals", "float4", m * vectors) }}
{{ long_sums.declare("weight_totals", "float", m) }}
{% endif %}
{% set sum, rescale = "sums[i %% %d][i / %d]" % (m, m), "rescaled[i %% %d]" % m %}
float rescaled[] = { {{ ([1] * m) | join(", ") }} };
bool has_carried = false;
{% endif %}

#pragma unroll 1
for (int first = {{ first_key }} / {{ tile.keys }} * {{ tile.keys }}; first < {{ last_key }}; first += {{ tile.keys }}) {
  {{ stage("key", "first", tile.keys, d, true) | indent(2) }}
{% if not are_wide %}
  {{ stage("value", "first", tile.keys, w, false) | indent(2) }}
{% endif %}
  barrier(CLK_LOCAL_MEM_FENCE);

  float scores[{{ m }}][{{ n }}] = {0};
#pragma unroll 2
  for (int k = 0; k < {{ d }}; ++k) {
#pragma unroll
    for (int i = 0; i < {{ m * n }}; ++i) {
      const float4 a = query_tile[(y + i / {{ n }} * {{ down }}) * {{ d + 1 }} + k], b = key_tile[(x + i % {{ n }} * {{ across }}) * {{ d + 1 }} + k];
      scores[i / {{ n }}][i % {{ n }}] = scores[i / {{ n }}][i % {{ n }}] + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
  }
#pragma unroll
  for (int i = 0; i < {{ m }}; ++i) {
    float top = running_max[i];
#pragma unroll
    for (int j = 0; j < {{ n }}; ++j) {
      const int row = {{ first_row }} + y + i * {{ down }}, wanted = first + x + j * {{ across }}, token = min(wanted, {{ keys }} - 1);
      float score = scores[i][j];
      {{ score | indent(6) }}
      scores[i][j] = wanted == token ? score : -INFINITY;
      top = fmax(top, scores[i][j]);
    }
    ((local float *)totals)[(y + i * {{ down }}) * {{ across }} + x] = top;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

{% if are_wide %}
  {{ stage("value", "first", tile.keys, w, false) | indent(2) }}
{% endif %}
#pragma unroll
  for (int i = 0; i < {{ m }}; ++i) {
    float4 four = totals[(y + i * {{ down }}) * {{ across // 4 }}];
#pragma unroll
    for (int j = 1; j < {{ across // 4 }}; ++j) four = fmax(four, totals[(y + i * {{ down }}) * {{ across // 4 }} + j]);
    const float top = fmax(fmax(four.x, four.y), fmax(four.z, four.w)), rescale = exp(running_max[i] - top);
    running_max[i] = top;
    weights[i] *= rescale;
{% if run %}
    rescaled[i] *= rescale;
{% endif %}
#pragma unroll
    for (int c = 0; c < {{ vectors }}; ++c) sums[i][c] *= rescale;
#pragma unroll
    for (int j = 0; j < {{ n }}; ++j) {
      const float p = exp(scores[i][j] - top);
      weights[i] += p;
      ((local float *)(weight_tile + (y + i * {{ down }}) * {{ pitch }}))[x + j * {{ across }}] = p;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 2
  for (int k = 0; k < {{ tile.keys // 4 }}; ++k) {
#pragma unroll
    for (int i = 0; i < {{ m * vectors }}; ++i) {
      const int r = i % {{ m }}, c = i / {{ m }};
      const float4 p = weight_tile[(y + r * {{ down }}) * {{ pitch }} + k];
      local const float4 *v = value_tile + k * {{ 4 * w }} + min(x + c * {{ across }}, {{ w - 1 }});
      sums[r][c] = sums[r][c] + p.x * v[0] + p.y * v[{{ w }}] + p.z * v[{{ 2 * w }}] + p.w * v[{{ 3 * w }}];
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
{% if run %}
  if ((first + {{ tile.keys }}) % {{ run }} == 0) {
    {{ long_sums.carry("sum_totals", "float4", m * vectors, sum, rescale) | indent(4) }}
    {{ long_sums.carry("weight_totals", "float", m, "weights[i]", rescale) | indent(4) }}
#pragma unroll
    for (int i = 0; i < {{ m }}; ++i) rescaled[i] = 1;
    has_carried = true;
  }
{% endif %}
}
{% if run %}
if (has_carried) {
  {{ long_sums.restore("sum_totals", m * vectors, sum, rescale) | indent(2) }}
  {{ long_sums.restore("weight_totals", m, "weights[i]", rescale) | indent(2) }}
}
{% endif %}

#pragma unroll
for (int i = 0; i < {{ m }}; ++i) ((local float *)totals)[(y + i * {{ down }}) * {{ across }} + x] = weights[i];
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
for (int i = 0; i < {{ m * vectors }}; ++i) {
  const int line = y + i % {{ m }} * {{ down }}, row = {{ first_row }} + line, column = (x + i / {{ m }} * {{ across }}) * 4;
  float4 four = 0;
#pragma unroll
  for (int j = 0; j < {{ across // 4 }}; ++j) four += totals[line * {{ across // 4 }} + j];
  const float weight = four.x + four.y + four.z + four.w;
  const float4 total = {{ is_void }} ? 0 : sums[i % {{ m }}][i / {{ m }}] * (1 / weight);
  {{ epilogue | indent(2) }}
}
