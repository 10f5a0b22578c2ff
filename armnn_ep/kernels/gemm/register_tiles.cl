// GEMM in register tiles: a work-item sums {{ rows }} rows of {{ vectors }} vectors, with no local memory.
{% macro multiply() %}
{{ per_step }}
{% for r in range(rows) %}
{% for v in range(vectors) %}
{{ multiply_add("sum%d" % (r * vectors + v), a[r], b[v]) }}
{% endfor %}
{% endfor %}
{% endmacro %}
{% set count = rows * vectors %}
{{ setup }}
for (int tile = {{ first_tile }}; tile < {{ last_tile }}; ++tile) {
  {{ per_tile | indent(2) }}
  {{ vector }} {% for i in range(count) %}sum{{ i }} = 0{{ ";" if loop.last else ", " }}{% endfor +%}
  {{ vector }} totals[{{ count }}];  // An array, so that the epilogue is compiled once.
  bool has_carried = false;
  for (int tap = 0{{ ", terms = 0" if run }}; tap < {{ taps }}; ++tap) {
    {{ per_tap | indent(4) }}
{% if run %}
    for (int step = 0; step < {{ steps }};) {
      const int length = min({{ steps }} - step, {{ run }});
      if ((terms += length) > {{ run }}) {
{% for i in range(count) %}
        CARRY({{ vector }}, totals[{{ i }}], has_carried ? totals[{{ i }}] : 0, sum{{ i }})
{% endfor %}
        has_carried = true, terms = length;
      }
      for (const int end = step + length; step < end; ++step) {
        {{ multiply() | trim | indent(8) }}
      }
    }
{% else %}
    for (int step = 0; step < {{ steps }}; ++step) {
      {{ multiply() | trim | indent(6) }}
    }
{% endif %}
  }

{% for i in range(count) %}
  totals[{{ i }}] = has_carried ? totals[{{ i }}] + sum{{ i }} : sum{{ i }};
{% endfor %}
  for (int i = 0; i < {{ count }}; ++i) {
    const int row = tile * {{ rows }} + i / {{ vectors }}, column = {{ first_column }} + i % {{ vectors }} * {{ width }};
    const {{ vector }} total = totals[i];
    {{ epilogue | indent(4) }}
  }
}
