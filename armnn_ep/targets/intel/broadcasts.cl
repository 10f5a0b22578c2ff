{% extends "targets/intel/sub_groups.cl" %}

{% block multiply %}
{% set columns = tile.subtile_columns // 16 %}
const {{ word }} a[] = { {{ a | join(", ") }} };
#pragma unroll
for (int part = 0; part < {{ 16 // depth }}; ++part) {
  if ({{ part_exists }}) {
    {{ per_part | indent(4) }}
    const {{ word }} b[] = { {{ b | join(", ") }} };
#pragma unroll
    for (int k = 0; k < {{ depth }}; ++k) {
#pragma unroll
      for (int i = 0; i < {{ count }}; ++i) {
        const int row = i / {{ columns }}, word = part * {{ depth }} + k, n = {{ together }};
        const {{ word }} x = sub_group_broadcast(a[row / n * n + word % n], (row % n * 16 + word) / n);
        const {{ word }} y = b[i % {{ columns }} * {{ depth }} + k];
        sums[i] = {{ multiply_add }};
      }
    }
  }
}
{% endblock %}

{% block place %}
{% set columns = tile.subtile_columns // 16 %}
const int row = {{ first_row }} + i / {{ columns }}, column = {{ first_column }} + i % {{ columns }} * 16 + lane;
{% endblock %}
