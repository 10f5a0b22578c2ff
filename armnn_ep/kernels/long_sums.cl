{# The totals of kernels/long_sums.py, for `count` accumulators of which `sum` spells number i. #}
{# They are seldom used, so `volatile` keeps them out of the registers. The kernel keeps `has_carried`. #}
{% macro declare(name, type, count) %}
volatile {{ type }} {{ name }}[{{ count }}];
{%- endmacro %}

{# In attention, a total first takes the `rescale` that its accumulator has had since the last carry. #}
{% macro carry(name, type, count, sum, rescale=1) %}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) CARRY({{ type }}, {{ name }}[i], has_carried ? {{ name }}[i] * {{ rescale }} : 0, {{ sum }})
{%- endmacro %}

{% macro restore(name, count, sum, rescale=1) %}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) {{ sum }} += {{ name }}[i] * {{ rescale }};
{%- endmacro %}
