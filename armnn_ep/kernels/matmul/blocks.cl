// Matmul in register blocks: a work-item sums {{ rows }} rows of {{ vectors }} vectors, with no local memory.
{{ setup }}
for (int block = {{ first_block }}; block < {{ last_block }}; ++block) {
  {{ per_block | indent(2) }}
{% for r in range(rows) %}
  {{ vector }} {% for v in range(vectors) %}sum{{ r }}_{{ v }} = 0{{ ";" if loop.last else ", " }}{% endfor +%}
{% endfor %}
  for (int tap = 0; tap < {{ taps }}; ++tap) {
    {{ per_tap | indent(4) }}
    for (int step = 0; step < {{ steps }}; ++step) {
      {{ per_step | indent(6) }}
{% for r in range(rows) %}
{% for v in range(vectors) %}
{% if halves %}
      sum{{ r }}_{{ v }} += convert_{{ vector }}((half){{ left[r] }} * convert_half{{ width }}({{ right[v] }}));
{% else %}
      sum{{ r }}_{{ v }} += {{ left[r] }} * {{ right[v] }};
{% endif %}
{% endfor %}
{% endfor %}
    }
  }

  // Through an array, so that the epilogue is compiled once.
  const {{ vector }} sums[] = {
{% for r in range(rows) %}
    {% for v in range(vectors) %}sum{{ r }}_{{ v }}, {% endfor +%}
{% endfor %}
  };
  for (int i = 0; i < {{ rows * vectors }}; ++i) {
    const int row = block * {{ rows }} + i / {{ vectors }}, column = {{ first_column }} + i % {{ vectors }} * {{ width }};
    const {{ vector }} total = sums[i];
    {{ epilogue | indent(4) }}
  }
}
