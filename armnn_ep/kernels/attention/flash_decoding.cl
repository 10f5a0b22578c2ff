// Flash decoding for {{ rows }} queries. A work-item keeps one of them in registers, and takes one in {{ shares }} of the keys.
{% import "kernels/long_sums.cl" as long_sums %}
{% from "kernels/attention/staging.cl" import each_vector %}
{% set d, w, each = head_size // 4, value_size // 4, tile // shares %}
{% set merged = [w, 4] | min %}
{% do reserve("float4", "shared", [tile * (d + w + 2), items * (merged + 1)] | max) %}
local float4 *keys = shared, *values = shared + {{ tile * (d + 1) }};
{{ setup }}
const int row = {{ first_row }} + get_local_id(0) % {{ rows }}, share = get_local_id(0) / {{ rows }};
float4 query[{{ d }}], sums[{{ w }}], fetched;
#pragma unroll
for (int vector = 0; vector < {{ d }}; ++vector) {
  const int token = row;
  {{ fetch.query | indent(2) }}
  query[vector] = fetched;
}
#pragma unroll
for (int i = 0; i < {{ w }}; ++i) sums[i] = 0;
float top = -FLT_MAX, weight = 0;  // The largest score so far, and the sum of exp(score - top).
{% if run %}
{{ long_sums.declare("sum_totals", "float4", w) }}
{{ long_sums.declare("weight_total", "float", 1) }}
float faded = 1;
bool has_carried = false;
{% endif %}

for (int first = 0; first < {{ keys }}; first += {{ tile }}) {
{% for name, count in (("key", d), ("value", w)) %}
{% call each_vector("first", tile, count, items) %}
{{ fetch[name] }}
{{ name }}s[i + i / {{ count }}] = fetched;
{% endcall %}
{% endfor %}
  barrier(CLK_LOCAL_MEM_FENCE);

  float scores[{{ each }}], new_top = top;
#pragma unroll
  for (int j = 0; j < {{ each }}; ++j) {
    const int wanted = first + j * {{ shares }} + share, token = min(wanted, {{ keys }} - 1);
    local const float4 *key = keys + (j * {{ shares }} + share) * {{ d + 1 }};
    float2 dot = 0;
#pragma unroll
    for (int i = 0; i < {{ d }}; ++i) dot += query[i].lo * key[i].lo, dot += query[i].hi * key[i].hi;
    float score = dot.x + dot.y;
    {{ score | indent(4) }}
    scores[j] = wanted == token ? score : -INFINITY;
    new_top = fmax(new_top, scores[j]);
  }
  const float fade = exp(top - new_top);
  top = new_top;
  weight *= fade;
{% if run %}
  faded *= fade;
{% endif %}
#pragma unroll
  for (int i = 0; i < {{ w }}; ++i) sums[i] *= fade;
#pragma unroll
  for (int j = 0; j < {{ each }}; ++j) {
    const float p = exp(scores[j] - top);
    weight += p;
#pragma unroll
    for (int i = 0; i < {{ w }}; ++i) sums[i] += p * values[(j * {{ shares }} + share) * {{ w + 1 }} + i];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
{% if run %}
  if ((first + {{ tile }}) % {{ run }} == 0) {
    {{ long_sums.carry("sum_totals", "float4", w, "sums[i]", "faded") | indent(4) }}
    {{ long_sums.carry("weight_total", "float", 1, "weight", "faded") | indent(4) }}
    has_carried = true, faded = 1;
  }
{% endif %}
}
{% if run %}
if (has_carried) {
  {{ long_sums.restore("sum_totals", w, "sums[i]", "faded") | indent(2) }}
  {{ long_sums.restore("weight_total", 1, "weight", "faded") | indent(2) }}
}
{% endif %}

// The shares agree on one top and one weight, then add up their sums a few vectors at a time.
local float2 *totals = (local float2 *)shared;
totals[get_local_id(0)] = (float2)(top, weight);
barrier(CLK_LOCAL_MEM_FENCE);
totals += get_local_id(0) % {{ rows }};
float all_top = top;
for (int s = 0; s < {{ shares }}; ++s) all_top = fmax(all_top, totals[s * {{ rows }}].x);
weight = 0;
for (int s = 0; s < {{ shares }}; ++s) weight += totals[s * {{ rows }}].y * exp(totals[s * {{ rows }}].x - all_top);
const float scale = exp(top - all_top) / weight;
#pragma unroll
for (int start = 0; start < {{ w }}; start += {{ merged }}) {
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
  for (int i = 0; i < {{ merged }}; ++i)
    if (start + i < {{ w }}) shared[get_local_id(0) * {{ merged + 1 }} + i] = {{ is_void }} ? 0 : sums[start + i] * scale;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_local_id(0); i < {{ rows * merged }}; i += {{ items }}) {
    const int row = {{ first_row }} + i / {{ merged }}, column = (start + i % {{ merged }}) * 4;
    if (column < {{ value_size }}) {
      float4 total = 0;
      for (int s = 0; s < {{ shares }}; ++s) total += shared[(s * {{ rows }} + i / {{ merged }}) * {{ merged + 1 }} + i % {{ merged }}];
      {{ epilogue | indent(6) }}
    }
  }
}
