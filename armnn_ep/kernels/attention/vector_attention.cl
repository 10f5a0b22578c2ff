// FlashAttention for {{ 4 * down }} queries, {{ 4 * across }} keys at a time. {{ across }} work-items share four queries, a lane each.
// Each takes four of the keys for the scores, and then four of the features for the sums.
{% set zero = " + " ~ opaque_zero %}
{# It keeps the largest scores so far, its sum of exp(score - top), four totals, and what those five rounded away. #}
{% set top, weight, totals, count = 0, 1, 2, 11 if run else 6 %}
{% macro kept(i) %}kept[{{ i if has_room else "%s * %d + item" % (i, items) }}]{% endmacro %}
{# Addresses that a compiler hoisted out of the loop would spill, so each part finds its place anew. #}
{% macro place(round) %}
item = get_local_id(0) + ({{ round }} & {{ opaque_zero }}), x = item % {{ across }}u, y = item / {{ across }}u;
{% if fetch_query %}
own_query = {{ first_row }} + y * 4;
{% else %}
own_query = max(min({{ first_row }} + y * 4, {{ queries }} - 4), 0);
{% endif %}
{%- endmacro %}
{% macro add(i, sum, rescale) %}
{% if run %}
{{ sum }} += {{ kept(i + 5) }} * {{ rescale }};
CARRY(float4, {{ kept(i) }}, {{ kept(i) }} * {{ rescale }}, {{ sum }})
{{ kept(i + 5) }} = {{ sum }};
{%- else %}
{{ kept(i) }} = {{ kept(i) }} * {{ rescale }} + {{ sum }};
{%- endif %}
{% endmacro %}
{% do reserve("float4", "all_scores", 4 * items) %}
{% do reserve("float4", "all_tops", items) %}
{{ setup }}
int item = get_local_id(0), x, y, own_query;  // Four tokens that would pass the edge move back.
{% if has_room %}
float4 kept[{{ count }}] = {0};
{% else %}
{% do reserve("float4", "kept", count * items) %}
for (int i = 0; i < {{ count }}; ++i) {{ kept("i") }} = 0;
{% endif %}
{{ kept(top) }} = -FLT_MAX;
{% if fetch_query %}
{% do reserve("float4", "query_tile", down * head_size) %}
// Queries that take arithmetic, such as rotated ones, are computed once.
for (int i = item; i < {{ down * head_size }}{{ zero }}; i += {{ items }}) {
  const int token = {{ first_row }} + i / {{ head_size }} * 4 + i % 4, vector = i % {{ head_size }} / 4;
  float4 fetched;
  {{ fetch_query | indent(2) }}
  query_tile[i] = fetched;
}
barrier(CLK_LOCAL_MEM_FENCE);
{% endif %}

for (int first = {{ first_key }} / 4 * 4; first < {{ last_key }}{{ zero }}; first += {{ 4 * across }}) {
  {{ place("first") }}
  const int wanted = first + x * 4, own_key = max(min(wanted, {{ keys }} - 4), 0);
  float4 dots0 = 0, dots1 = 0, dots2 = 0, dots3 = 0;  // for each key
  {{ dots.before | indent(2) }}
  for (int step = 0; step < {{ head_size // 4 }}{{ zero }}; ++step) {
    {{ dots.body | indent(4) }}
  }
  float4 largest = {{ kept(top) }};
  // No work-item may overwrite scores that another still needs.
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int j = 0; j < 4{{ zero }}; ++j) {
    const int token = min(own_key + j, {{ keys }} - 1);
    const bool is_own = token >= wanted && j < {{ keys }};
{% for i in range(4) %}
    {
      const int row = own_query + {{ i }};
      float score = dots0.s{{ i }};
      {{ score | indent(6) }}
      dots0.s{{ i }} = is_own ? score : -INFINITY;
    }
{% endfor %}
    largest = fmax(largest, all_scores[item * 4 + (own_key + j & 3)] = dots0);
    dots0 = dots1, dots1 = dots2, dots2 = dots3;
  }
  all_tops[item] = largest;
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int other = 0; other < {{ across }}{{ zero }}; other += 2)
    largest = fmax(largest, fmax(all_tops[y * {{ across }} + other], all_tops[y * {{ across }} + other + 1]));
  const float4 rescale = exp({{ kept(top) }} - largest);
  {{ kept(top) }} = largest;
  float4 weight = 0;
  for (int j = 0; j < 4{{ zero }}; ++j)
    weight += all_scores[item * 4 + j] = exp(all_scores[item * 4 + j] - largest);
  {{ add(weight, "weight", "rescale") | indent(2) }}
  barrier(CLK_LOCAL_MEM_FENCE);

  float4 sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;  // for each query
  local const float4 *weights = all_scores + y * {{ 4 * across }};
  const int count = min({{ last_key }} - first, {{ 4 * across }});
  {{ sums.before | indent(2) }}
  int step = 0;
  while (step < count - 3) {
{% for _ in range(4) %}
    {
      {{ sums.body | indent(6) }}
      ++step;
    }
{% endfor %}
  }
  for (; step < count; ++step) {
    {{ sums.body | indent(4) }}
  }
{% for i in range(4) %}
  {{ add(totals + i, "sum%d" % i, "rescale.s%d" % i) | indent(2) }}
{% endfor %}
}

{{ place(keys) }}
all_tops[item] = {{ kept(weight) }};
barrier(CLK_LOCAL_MEM_FENCE);
float4 weights = 0;
for (int other = 0; other < {{ across }}{{ zero }}; ++other) weights += all_tops[y * {{ across }} + other];
// The totals move down one by one, so that the epilogue is compiled once.
float4 {% for i in range(4) %}sum{{ i }} = {{ kept(totals + i) }}{{ ";" if loop.last else ", " }}{% endfor +%}
for (int i = 0; i < 4{{ zero }}; ++i) {
  const int row = own_query + i, column = x * 4;
  const float weight = weights.s0;
  const float4 total = {{ is_void }} ? 0 : sum0 * (1 / weight);
  sum0 = sum1, sum1 = sum2, sum2 = sum3, weights = weights.s1230;
  if (row < {{ first_row }} + y * 4) continue;
  {{ epilogue | indent(2) }}
}
