{# The loop over K, around what multiplies the tiles from `shared[ready]` on into `sums`. #}
{# With the variable for a `range_test`, products go into pairs of `halves` instead, which each period adds to the sums. #}
{% import "kernels/long_sums.cl" as long_sums %}
{% macro steps(vector, count, element) %}
{{ vector }} sums[{{ count }}] = {0};
// Each round fetches one step into registers while it multiplies the step before.
{% if period %}
{% if range_test %}
half8 halves[{{ count }}] = {0};
uint seen = 0;  // some bits of A
{% elif totals_in_registers %}
{{ vector }} totals[{{ count }}] = {0};
{% else %}
{{ long_sums.declare("totals", vector, count) }}
bool has_carried = false;
{% endif %}
for (int step = {{ first_step }}; step <= {{ last_step }};) {
#pragma unroll 1
for (const int end = min(step + {{ period }}, {{ last_step }} + 1); step < end; ++step) {
{% else %}
{# Mesa does not heed the pragma, and would unroll a loop whose end it knew. #}
#pragma unroll 1
for (int step = {{ first_step }}; step <= {{ last_step }} + {{ opaque_zero }}; ++step) {
{% endif %}
  {{ fetch | indent(2) }}
  if (step > {{ first_step }}) {
    // Mesa folds constants into an unsigned index, but not into a pointer.
    const uint ready = (~step & 1) * {{ slot_size }};
{{ caller() }}  }
  local {{ element }} *filling = shared + (step & 1) * {{ slot_size }};
  {{ deposit | indent(2) }}
  barrier(CLK_LOCAL_MEM_FENCE);
}
{% if range_test %}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) sums[i] += convert_float4(halves[i].even) + convert_float4(halves[i].odd), halves[i] = 0;
}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) {{ range_test }} = fmax({{ range_test }}, range_of_sums(sums[i], seen | seen >> 16));
{% elif period and not totals_in_registers %}
if (step <= {{ last_step }}) {
  {{ long_sums.carry("totals", vector, count, "sums[i]") | indent(2) }}
  has_carried = true;
}
}
if (has_carried) {
  {{ long_sums.restore("totals", count, "sums[i]") | indent(2) }}
}
{% elif period %}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) CARRY({{ vector }}, totals[i], totals[i], sums[i])
}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) sums[i] += totals[i];
{% endif %}
{% endmacro %}

{# Callers write these out: Mesa does not unroll a loop of long ones, and then puts `sums` in scratch. #}
{% macro store(sums, row, column) %}
{
  const int row = {{ first_row }} + {{ row }}, first = {{ first_column }} + {{ column }};
{% for part in parts %}
  {
    const int column = first + {{ loop.index0 * out }};
    const {{ scalar }}{{ out if out > 1 else "" }} total = {{ sums }}.s{{ part }};
    {{ epilogue | indent(4) }}
  }
{% endfor %}
}
{%- endmacro %}
