{# Deals the vectors of some tokens out to a group. The caller puts vector `i` in its tile. #}
{% macro each_vector(first, tokens, count, items) %}
#pragma unroll
for (int start = 0; start < {{ tokens * count }}; start += {{ items }}) {
  const uint i = start + get_local_id(0);
  const int token = {{ first }} + i / {{ count }}, vector = i % {{ count }};
  if (i < {{ tokens * count }}) {
    {{ caller() | trim | indent(4) }}
  }
}
{% endmacro %}
