{% extends "targets/intel/sub_groups.cl" %}

{% block multiply %}
{% for row in a %}
{% set first = loop.index0 * b | length %}
{% for columns in b %}
sums[{{ first + loop.index0 }}] = {{ instruction }}({{ columns }}, {{ row }}, sums[{{ first + loop.index0 }}]);
{% endfor %}
{% endfor %}
{% endblock %}

{% block place %}
const int row = {{ first_row }} + i / {{ b | length }} * {{ tile.subtile_items }} + lane, column = {{ first_column }} + i % {{ b | length }} * 8;
{% endblock %}
