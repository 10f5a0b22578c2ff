// Attention for {{ rows }} queries on tensor cores. A warp takes 16, of which each lane sees parts of two.
{% set d, w = depth // 8, width // 8 %}
{% from "matmul/attention_staging.cl" import each_vector %}
{% macro stage(name, first, tokens, count) %}
{% call each_vector(first, tokens, count, items) %}
local uint4 *target = {{ name }}_tile + i + i / {{ count }};
{{ fetch[name] }}
{% endcall %}
{% endmacro %}
local uint4 query_tile[{{ rows * (d + 1) }}], key_tile[{{ tile * (d + 1) }}], value_tile[{{ tile * (w + 1) }}];
{{ setup }}
const int lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
{{ stage("query", first_row, rows, d) }}
float4 sums[{{ w }}];
#pragma unroll
for (int i = 0; i < {{ w }}; ++i) sums[i] = 0;
float2 top = -FLT_MAX, weights = 0;  // For both rows: the largest score, and the sum of exp(score - top).

for (int first = 0; first < {{ keys }}; first += {{ tile }}) {
  {{ stage("key", "first", tile, d) | indent(2) }}
  {{ stage("value", "first", tile, w) | indent(2) }}
  COMMIT_COPIES();
  AWAIT_COPIES(0);
  barrier(CLK_LOCAL_MEM_FENCE);

  float4 scores[{{ tile // 8 }}];
#pragma unroll
  for (int j = 0; j < {{ tile // 8 }}; ++j) scores[j] = 0;
#pragma unroll
  for (int k = 0; k < {{ d }}; k += 2) {
    const uint4 a = load_matrices(query_tile + (warp * 16 + lane % 16) * {{ d + 1 }} + k + lane / 16);
#pragma unroll
    for (int j = 0; j < {{ tile // 8 }}; j += 2) {
      const uint4 b = load_matrices(key_tile + ((j + lane / 16) * 8 + lane % 8) * {{ d + 1 }} + k + lane / 8 % 2);
      scores[j] = multiply_half(a, b.lo, scores[j]);
      scores[j + 1] = multiply_half(a, b.hi, scores[j + 1]);
    }
  }

  float2 new_top = top;
#pragma unroll
  for (int j = 0; j < {{ tile // 8 }}; ++j) {
    float four[4] = {scores[j].x, scores[j].y, scores[j].z, scores[j].w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = {{ first_row }} + warp * 16 + lane / 4 + i / 2 * 8;
      const int wanted = first + j * 8 + lane % 4 * 2 + i % 2, token = min(wanted, {{ keys }} - 1);
      float score = four[i];
      {{ score | indent(6) }}
      four[i] = wanted == token ? score : -INFINITY;
    }
    scores[j] = (float4)(four[0], four[1], four[2], four[3]);
    new_top = fmax(new_top, fmax(scores[j].even, scores[j].odd));
  }
#pragma unroll
  for (int distance = 1; distance <= 2; ++distance)
    new_top = fmax(new_top, (float2)(across_quad(new_top.x, distance), across_quad(new_top.y, distance)));
  const float2 fade = native_exp(top - new_top);
  top = new_top;
  weights *= fade;
#pragma unroll
  for (int i = 0; i < {{ w }}; ++i) sums[i] *= fade.xxyy;

  // The layout of a product's result is that of the next one's left side.
#pragma unroll
  for (int j = 0; j < {{ tile // 8 }}; j += 2) {
    const float8 p = native_exp((float8)(scores[j] - top.xxyy, scores[j + 1] - top.xxyy));
    weights += p.s02 + p.s13 + p.s46 + p.s57;
    const uint4 a = pack_halves(p);
#pragma unroll
    for (int i = 0; i < {{ w }}; i += 2) {
      const uint4 b = load_matrices_transposed(value_tile + (j * 8 + lane % 16) * {{ w + 1 }} + i + lane / 16);
      sums[i] = multiply_half(a, b.lo, sums[i]);
      sums[i + 1] = multiply_half(a, b.hi, sums[i + 1]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

#pragma unroll
for (int distance = 1; distance <= 2; ++distance)
  weights += (float2)(across_quad(weights.x, distance), across_quad(weights.y, distance));
#pragma unroll
for (int i = 0; i < {{ 2 * w }}; ++i) {
  const int row = {{ first_row }} + warp * 16 + lane / 4 + i % 2 * 8, column = i / 2 * 8 + lane % 4 * 2;
  const float weight = i % 2 ? weights.y : weights.x;
  const float2 total = {{ is_void }} ? 0 : (i % 2 ? sums[i / 2].hi : sums[i / 2].lo) * (1 / weight);
  {{ epilogue | indent(2) }}
}
