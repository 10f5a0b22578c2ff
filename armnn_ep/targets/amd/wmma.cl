// GEMM in {{ tile.rows }}x{{ tile.columns }}x{{ tile.k }} tiles by WMMA, double-buffered.
// A wave sums {{ tile.subtile_rows }}x{{ tile.subtile_columns }}, in fragments of 16x16.
{% set slot_size = lines * (pitch.a + pitch.b) %}
{% import "kernels/gemm/staged_loop.cl" as pipeline with context %}
{% set across = tile.columns // tile.subtile_columns %}
{% set words = (2 if is_halved else 4) * chunks %}
{% set m, n = tile.subtile_rows // 16, tile.subtile_columns // 16 %}
{# Sixteen terms of one row or column, which take one chunk or two, or this lane's half of them. #}
{% macro fragment(side, number) %}
{% if is_halved and chunks == 2 %}
shared[{{ side }}_tile + (k + upper) * {{ pitch[side] }} + {{ 16 * number }}]
{%- elif is_halved %}
((local int2 *)shared)[({{ side }}_tile + k * {{ pitch[side] }} + {{ 16 * number }}) * 2 + upper]
{%- else %}
(int{{ 4 * chunks }})({% for chunk in range(chunks) %}shared[{{ side }}_tile + (k + {{ chunk }}) * {{ pitch[side] }} + {{ 16 * number }}]{{ ", " if not loop.last else "" }}{% endfor %})
{%- endif %}
{%- endmacro %}
{% do reserve("int4", "shared", 2 * slot_size) %}
{{ setup }}
// Lanes i and i + 16 both give row i of the first operand, and column i of the second. Lane i gets the
// even rows of the result's column i, and lane i + 16 the odd ones (https://gpuopen.com/learn/wmma_on_rdna3).
// So B goes first, with its columns interleaved, which leaves a lane with eight neighbours in a row.
// On RDNA 4 those two lanes each give half of the terms, and get rows 0 to 7 and 8 to 15.
const uint lane_id = get_local_id(0) % 16, upper = get_local_id(0) / 16 % 2, wave = get_local_id(0) / 32;
const uint y = wave / {{ across }} * {{ tile.subtile_rows }} + lane_id, x = wave % {{ across }} * {{ tile.subtile_columns }};
{% call pipeline.steps(scalar ~ "8", m * n, "int4") %}
    const uint a_tile = ready + y, b_tile = ready + {{ start.b }} + x + {{ "lane_id" if is_halved else "lane_id % 2 * 8 + lane_id / 2" }};
#pragma unroll
    for (int k = 0; k < {{ lines }}; k += {{ chunks }}) {
{% for j in range(n) %}
      const int{{ words }} b{{ j }} = {{ fragment("b", j) }};
{% endfor %}
{% for i in range(m) %}
      const int{{ words }} a{{ i }} = {{ fragment("a", i) }};
{% for j in range(n) %}
      sums[{{ i * n + j }}] = {{ call.format(a="b%d" % j, b="a%d" % i, c="sums[%d]" % (i * n + j)) }};
{% endfor %}
{% endfor %}
    }
{% endcall %}

{% for i in range(m * n) %}
{{ pipeline.store("sums[%d]" % i, "y + %d" % (i // n * 16), "x + upper * 8 + %d" % (i % n * 16)) }}
{% endfor %}
