{% set w, vector = value_size // width, "float%d" % width %}
{% do reserve(vector, "share_sums", shares * w) %}
{% do reserve("float", "share_weights", shares) %}
{% do reserve("float", "share_tops", shares) %}
// Merges one query's softmaxes. Each has its largest score, and its sum of exp(score - that).
{{ setup }}
global const float2 *softmaxes = (global const float2 *){{ softmaxes }} + group_id * {{ splits }};
global const {{ vector }} *sums = (global const {{ vector }} *){{ part_sums }} + group_id * {{ splits }} * {{ w }};
if (get_local_id(0) < {{ shares }}) {
  float top = -FLT_MAX;
#pragma unroll 4
  for (int split = get_local_id(0); split < {{ splits }}; split += {{ shares }}) top = fmax(top, softmaxes[split].x);
  share_tops[get_local_id(0)] = top;
}
barrier(CLK_LOCAL_MEM_FENCE);

for (int i = get_local_id(0); i < {{ shares * w }}; i += {{ items }}) {
  float top = -FLT_MAX, weight = 0, weight_total = 0;
  {{ vector }} sum = 0, sum_total = 0;
#pragma unroll
  for (int share = 0; share < {{ shares }}; ++share) top = fmax(top, share_tops[share]);
#pragma unroll 4
  for (int split = i / {{ w }}; split < {{ splits }}; split += {{ shares }}) {
    const float2 softmax = softmaxes[split];
    const {{ vector }} part = sums[split * {{ w }} + i % {{ w }}];  // undefined for a tile that is hidden
    const float rescale = exp(softmax.x - top);
    sum += (softmax.y == 0 ? 0 : part) * rescale, weight += softmax.y * rescale;
    CARRY({{ vector }}, sum_total, sum_total, sum)
    CARRY(float, weight_total, weight_total, weight)
  }
  share_sums[i] = sum_total;
  if (i % {{ w }} == 0) share_weights[i / {{ w }}] = weight_total;
}
barrier(CLK_LOCAL_MEM_FENCE);

for (int i = get_local_id(0); i < {{ w }}; i += {{ items }}) {
  float weight = 0;
  {{ vector }} sum = 0;
#pragma unroll 4
  for (int share = 0; share < {{ shares }}; ++share) sum += share_sums[share * {{ w }} + i], weight += share_weights[share];
  const int row = {{ row }}, column = i * {{ width }};
  const {{ vector }} total = {{ is_void }} ? 0 : sum * (1 / weight);
  {{ epilogue | indent(2) }}
}
