{% import "kernels/long_sums.cl" as long_sums %}
{% set rows, slices, vector = tile.rows, tile.sliced_k, "float%d" % width %}
{% set count, across = rows * vectors, tile.columns // tile.subtile_columns %}
{# With few rows, it is less work to scale a step's sums than its weights. Two sums halve a wait. #}
{% set chains = (2 if count * width <= 32 and slices == 1 else 1) if bits and rows <= 2 else 0 %}
{# Under the exponent that gives its lowest bit the value 1, a field is a float with no conversion. #}
{% macro level(v, term) %}
{% set shift = term * bits % 16 %}
(as_{{ vector }}({{ words[v] }}{{ " >> 16" if term * bits >= 16 }} & {{ (2 ** bits - 1) * 2 ** shift }} | {{ "unknown_zero + " if fetch }}{{ "%#x" % ((150 - shift) * 2 ** 23) }}) - {{ 2 ** (23 - shift) + zero }}.0f{{ " - " + zeros[v] if zeros }})
{%- endmacro %}
{% macro fetch_step(step) %}
if ({{ step }} < {{ steps }}) {
  const int wanted = {{ step }};
  {{ fetch | indent(2) }}
}
{%- endmacro %}
// GEMM for {{ rows }} rows at a time. A work-item sums {{ tile.subtile_columns }} columns over one in {{ slices }} of the steps of K.
{{ setup }}
{{ vector }} sums[{{ count }}];
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) sums[i] = 0;
{% if period %}
{{ long_sums.declare("totals", vector, count) }}
bool has_carried = false;
{% endif %}
{% if fetch %}
// An instruction that both masks and merges takes one literal, so the exponents must be in registers.
const int unknown_zero = get_global_offset(1);
int{{ width }} words[{{ parts * vectors }}], coming[{{ parts * vectors }}];
{{ fetch_step("get_local_id(0) / %d" % across) }}
{% endif %}
{{ norms }}

for (int step = get_local_id(0) / {{ across }}; step < {{ steps }}; step += {{ slices }}) {
{% if fetch %}
#pragma unroll
  for (int i = 0; i < {{ parts * vectors }}; ++i) words[i] = coming[i];
  {{ fetch_step("step + %d" % slices) | indent(2) }}
{% endif %}
  {{ per_step | indent(2) }}
{% for i in range(chains * count) %}
  {{ vector }} unscaled{{ i }} = 0;
{% endfor %}
#pragma unroll{{ " 1" if not unrolls }}
  for (int part = 0; part < {{ parts }}; ++part) {
    {{ per_part | indent(4) }}
{% for term in range(a[0] | length) %}
{% for v in range(vectors) %}
{% set weight = "weight%d_%d" % (term, v) %}
    const {{ vector }} {{ weight }} = {{ b[term][v] if not bits else level(v, term) if chains else level(v, term) + " * " + scales[v] }};
{% for r in range(rows) %}
{% set i = r * vectors + v %}
    {{ "unscaled%d" % (term % chains * count + i) if chains else "sums[%d]" % i }} += {{ a[r][term] }} * {{ weight }};
{% endfor %}
{% endfor %}
{% endfor %}
{% if fetch %}
#pragma unroll
    for (int i = 1; i < {{ parts * vectors }}; ++i) words[i - 1] = words[i];
{% endif %}
  }
{% for i in range(chains * count) %}
  sums[{{ i % count }}] += unscaled{{ i }} * {{ scales[i % vectors] }};
{% endfor %}
{% if period %}
  if (step / {{ slices }} % {{ period }} == {{ period - 1 }}) {
    {{ long_sums.carry("totals", vector, count, "sums[i]") | indent(4) }}
    has_carried = true;
  }
{% endif %}
}
{% if period %}
if (has_carried) {
  {{ long_sums.restore("totals", count, "sums[i]") | indent(2) }}
}
{% endif %}

{% set own = vectors // totals | length %}
{% if tile.items == 1 %}
{{ vector }} results[] = { {% for i in range(count) %}sums[{{ i }}], {% endfor %}};  // so that the epilogue is compiled once
for (int i = 0; i < {{ rows * own }}; ++i) {
  const int row = {{ first_row }} + i / {{ own }}, column = {{ first_column }} + i % {{ own }} * {{ width }};
{% for name in totals %}
  const {{ vector }} {{ name }} = results[i / {{ own }} * {{ vectors }} + {{ loop.index0 * own }} + i % {{ own }}];
{% endfor %}
  {{ epilogue | indent(2) }}
}
{% else %}
{% set results, teams = count * across, [slices // 8, 1] | max %}
{% do reserve(vector, "shared", slices * results) %}
// The slices are added up eight at a time, and then those sums are.
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) shared[get_local_id(0) / {{ across }} * {{ results }} + i * {{ across }} + get_local_id(0) % {{ across }}] = sums[i];
barrier(CLK_LOCAL_MEM_FENCE);
{% if teams > 1 %}
for (int i = get_local_id(0); i < {{ teams * results }}; i += {{ tile.items }}) {
  {{ vector }} total = shared[i];
#pragma unroll
  for (int other = 1; other < 8; ++other) total += shared[i + other * {{ teams * results }}];
  shared[i] = total;
}
barrier(CLK_LOCAL_MEM_FENCE);
{% endif %}
for (int i = get_local_id(0); i < {{ rows * across }}; i += {{ tile.items }}) {
  const int row = {{ first_row }} + i / {{ across }}, column = {{ first_column }} + i % {{ across }} * {{ width }};
{% for name in totals %}
  {{ vector }} {{ name }} = 0;
#pragma unroll
  for (int other = 0; other < {{ teams if teams > 1 else slices }}; ++other)
    {{ name }} += shared[other * {{ results }} + (i / {{ across }} * {{ vectors }} + {{ loop.index0 }}) * {{ across }} + i % {{ across }}];
{% endfor %}
  {{ epilogue | indent(2) }}
}
{% endif %}
