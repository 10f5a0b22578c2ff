{% set d, w, tile = head_size // 4, value_size // 4, shares * each %}
// Flash decoding for one query, {{ tile }} keys at a time. A work-item scores one of them.
// Then it sums one vector of the values, over one in {{ shares }} of the keys.
{% do reserve("float4", "query", d) %}
{% do reserve("float", "scores", tile) %}
{% do reserve("float4", "share_sums", shares * w) %}
{% do reserve("float2", "share_weights", shares) %}
{{ setup }}
const int item = get_local_id(0), row = {{ first_row }}, share = item / {{ w }};
float4 sum = 0, fetched;
float top = -FLT_MAX, weight = 0;  // The largest score so far, and the sum of exp(score - top).
{% if run %}
float4 sum_total = 0;
float weight_total = 0, faded = 1;
{% endif %}
if (item < {{ d }}) {
  const int token = row, vector = item;
  {{ fetch.query | indent(2) }}
  query[vector] = fetched;
}
barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 1
for (int first = 0; first < {{ keys }}; first += {{ tile }}) {
  if (item < {{ tile }}) {
    const int token = min(first + item, {{ keys }} - 1);
    float4 dot = 0;
#pragma unroll 4
    for (int vector = 0; vector < {{ d }}; ++vector) {
      {{ fetch.key | indent(6) }}
      dot += query[vector] * fetched;
    }
    float score = dot.x + dot.y + dot.z + dot.w;
    {{ score | indent(4) }}
    scores[item] = token == first + item ? score : -INFINITY;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (share < {{ shares }}) {
    float new_top = top;
#pragma unroll 4
    for (int j = 0; j < {{ each }}; ++j) new_top = fmax(new_top, scores[j * {{ shares }} + share]);
    const float fade = exp(top - new_top);
    top = new_top, sum *= fade, weight *= fade;
#pragma unroll 4
    for (int j = 0; j < {{ each }}; ++j) {
      const int token = first + j * {{ shares }} + share, vector = item % {{ w }};
      const float p = exp(scores[j * {{ shares }} + share] - top);
      {{ fetch.value | indent(6) }}
      sum += p * fetched, weight += p;
    }
{% if run %}
    faded *= fade;
    if ((first + {{ tile }}) % {{ run }} == 0) {
      CARRY(float4, sum_total, sum_total * faded, sum)
      CARRY(float, weight_total, weight_total * faded, weight)
      faded = 1;
    }
{% endif %}
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
{% if run %}
sum += sum_total * faded, weight += weight_total * faded;
{% endif %}

// The shares agree on one top, and add up their sums.
if (share < {{ shares }}) {
  share_sums[item] = sum;
  if (item % {{ w }} == 0) share_weights[share] = (float2)(top, weight);
}
barrier(CLK_LOCAL_MEM_FENCE);
if (share == 0) {
#pragma unroll 4
  for (int s = 0; s < {{ shares }}; ++s) top = fmax(top, share_weights[s].x);
  sum = weight = 0;
#pragma unroll 4
  for (int s = 0; s < {{ shares }}; ++s) {
    const float fade = exp(share_weights[s].x - top);
    sum += share_sums[s * {{ w }} + item] * fade, weight += share_weights[s].y * fade;
  }
  const int column = item * 4;
  const float4 total = {{ is_void }} ? 0 : sum * (1 / weight);
  {{ epilogue | indent(2) }}
}
