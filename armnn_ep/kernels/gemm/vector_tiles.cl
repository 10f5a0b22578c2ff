// GEMM in vector tiles: a work-item sums {{ rows }} rows of {{ vectors }} vectors, {{ k }} terms at a step.
{% set count = rows * vectors %}
{# A loop whose end the compiler cannot know stays a loop. Not all heed `#pragma unroll 1`. #}
{% set zero = " + " ~ opaque_zero %}
{{ setup }}
{{ sum_type }} {% for i in range(count) %}sum{{ i }} = 0{{ ";" if loop.last else ", " }}{% endfor +%}
{% if run %}
// Totals are seldom used, and the registers are full.
for (int i = 0; i < {{ count }}; ++i) all_totals[i * {{ items }} + get_local_id(0)] = 0;
int room = {{ run }};  // steps until the sums are carried
{% endif %}
for (int tap = 0; tap < {{ taps }}{{ zero if taps != "1" }}; ++tap) {
  {{ per_tap | indent(2) }}
{% for each in loops %}
  {{ each.before | indent(2) }}
{% if run and loop.first %}
  for (int step = 0;;) {
    if (room <= 0) {
      local {{ vector }} *totals = all_totals + get_local_id(0) + (step & {{ opaque_zero }});
{% for i in range(count) %}
{% if sum_type == vector %}
      CARRY({{ vector }}, totals[{{ i * items }}], totals[{{ i * items }}], sum{{ i }})
{% else %}
      totals[{{ i * items }}] += convert_{{ vector }}(sum{{ i }}), sum{{ i }} = 0;
{% endif %}
{% endfor %}
      room = {{ run }};
    }
    const int end = min({{ each.steps }}, step + room);
    room -= max(end - step, 1);
    for (; step < end; ++step) {
      {{ each.body | indent(6) }}
    }
    if (step == {{ each.steps }}) break;
  }
{% else %}
  for (int step = 0; step < {{ each.steps }}{{ zero }}; ++step) {
    {{ each.body | indent(4) }}
  }
{% endif %}
{% endfor %}
}

// The sums move down one by one, so that the epilogue is compiled once and needs no array.
for (int i = 0; i < {{ count }}{{ zero }}; ++i) {
  const int row = {{ first_row }} + i / {{ vectors }}, column = {{ first_column }} + i % {{ vectors }} * 4;
  {{ vector }} total = convert_{{ vector }}(sum0){{ " + all_totals[i * %d + get_local_id(0)]" % items if run }};
{% for i in range(1, count) %}
  sum{{ i - 1 }} = sum{{ i }};
{% endfor %}
{% if is_shifted %}
  const int shift = max(column + 4 - {{ columns }}, i & {{ opaque_zero }});
  total = shift > 1 ? total.zwxy : total, total = shift % 2 ? total.yzwx : total;
{% endif %}
  {{ test | indent(2) }}
  {{ epilogue | indent(2) }}
}
