// FlashAttention for {{ rows }} queries on tensor cores, {{ slots }} tiles of keys in flight.
// A warp takes 16 queries, of which each thread sees parts of two.
{% set d, w = (head_size + 15) // 16 * 2, (value_size + 15) // 16 * 2 %}
{% set slot_size = tile * (d + w + 2) %}
{% import "kernels/long_sums.cl" as long_sums %}
{% from "kernels/attention/staging.cl" import each_vector %}
{% macro copy(name, first, tokens, count) %}
{% call each_vector(first, tokens, count, items) %}
local uint4 *target = {{ name }}_tile + i + i / {{ count }};
{{ fetch[name] }}
{% endcall %}
{% endmacro %}
{% macro fill(slot, first) %}
if ({{ first }} < {{ last_key }}) {
  local uint4 *key_tile = tiles + {{ slot }} * {{ slot_size }}, *value_tile = key_tile + {{ tile * (d + 1) }};
  {{ copy("key", first, tile, d) | indent(2) }}
  {{ copy("value", first, tile, w) | indent(2) }}
}
COMMIT_COPIES();
{%- endmacro %}
{% macro finish_scores(statements) %}
#pragma unroll
for (int j = 0; j < {{ tile // 8 }}; ++j) {
  float four[4] = {scores[j].x, scores[j].y, scores[j].z, scores[j].w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int row = {{ first_row }} + warp * 16 + lane_id / 4 + i / 2 * 8;
    const int token = min(first + j * 8 + lane_id % 4 * 2 + i % 2, {{ keys }} - 1);
    float score = four[i];
    {{ statements | indent(4) }}
    four[i] = score;
  }
  scores[j] = (float4)(four[0], four[1], four[2], four[3]);
}
{%- endmacro %}
{% do reserve("uint4", "tiles", (slots - 1) * slot_size + [slot_size, rows * (d + 1)] | max) %}
// The queries only pass through the slot that is filled last, and stay in registers.
local uint4 *query_tile = tiles + {{ (slots - 1) * slot_size }};
{{ setup }}
const int lane_id = get_local_id(0) % 32, warp = get_local_id(0) / 32, first_tile = {{ first_key }} / {{ tile }};
{{ copy("query", first_row, rows, d) }}
COMMIT_COPIES();
#pragma unroll 1
for (int slot = 0; slot < {{ slots - 1 }}; ++slot) {
  {{ fill("slot", "(first_tile + slot) * %d" % tile) | indent(2) }}
}
AWAIT_COPIES({{ slots - 1 }});
barrier(CLK_LOCAL_MEM_FENCE);
uint4 queries[{{ d // 2 }}];
#pragma unroll
for (int k = 0; k < {{ d }}; k += 2) queries[k / 2] = ldmatrix(query_tile + (warp * 16 + lane_id % 16) * {{ d + 1 }} + k + lane_id / 16);
float4 sums[{{ w }}];
#pragma unroll
for (int i = 0; i < {{ w }}; ++i) sums[i] = 0;
float2 top = -FLT_MAX, weights = 0;  // For both rows: the largest score, and the sum of exp(score - top).
{% if run %}
{{ long_sums.declare("sum_totals", "float4", w) }}
{{ long_sums.declare("weight_total", "float2", 1) }}
float2 rescaled = 1;
bool has_carried = false;
{% endif %}

#pragma unroll 1
for (int first = first_tile * {{ tile }}, ready = 0, free = {{ slots - 1 }}; first < {{ last_key }}; first += {{ tile }}) {
  AWAIT_COPIES({{ slots - 2 }});
  barrier(CLK_LOCAL_MEM_FENCE);
  {{ fill("free", "first + %d" % ((slots - 1) * tile)) | indent(2) }}
  local const uint4 *key_tile = tiles + ready * {{ slot_size }}, *value_tile = key_tile + {{ tile * (d + 1) }};
  free = ready, ready = ready == {{ slots - 1 }} ? 0 : ready + 1;

  float4 scores[{{ tile // 8 }}];
#pragma unroll
  for (int j = 0; j < {{ tile // 8 }}; ++j) scores[j] = 0;
#pragma unroll
  for (int k = 0; k < {{ d }}; k += 2) {
    const uint4 a = queries[k / 2];
#pragma unroll
    for (int j = 0; j < {{ tile // 8 }}; j += 2) {
      const uint4 b = ldmatrix(key_tile + ((j + lane_id / 16) * 8 + lane_id % 8) * {{ d + 1 }} + k + lane_id / 8 % 2);
      scores[j] = mma_f16(a, b.lo, scores[j]);
      scores[j + 1] = mma_f16(a, b.hi, scores[j + 1]);
    }
  }

{% if unmasked %}
  if (first >= {{ unmasked.start }} && first + {{ tile }} <= {{ unmasked.end }}) {
    {{ finish_scores(unmasked.score) | indent(4) }}
  } else {
    {{ finish_scores(score) | indent(4) }}
  }
{% else %}
  {{ finish_scores(score) | indent(2) }}
{% endif %}
  if (first + {{ tile }} > {{ keys }}) {
#pragma unroll
    for (int j = 0; j < {{ tile // 8 }}; ++j)
      scores[j] = first + j * 8 + lane_id % 4 * 2 + (int4)(0, 1, 0, 1) < {{ keys }} ? scores[j] : -INFINITY;
  }

  float2 new_top = top;
#pragma unroll
  for (int j = 0; j < {{ tile // 8 }}; ++j) new_top = fmax(new_top, fmax(scores[j].even, scores[j].odd));
#pragma unroll
  for (int distance = 1; distance <= 2; ++distance)
    new_top = fmax(new_top, (float2)(shuffle_xor(new_top.x, distance), shuffle_xor(new_top.y, distance)));
  const float2 rescale = quick_exp(top - new_top);
  top = new_top;
  weights *= rescale;
{% if run %}
  rescaled *= rescale;
{% endif %}
#pragma unroll
  for (int i = 0; i < {{ value_size // 8 }}; ++i) sums[i] *= rescale.xxyy;

  // The layout of an MMA's result is that of the next one's A.
#pragma unroll
  for (int j = 0; j < {{ tile // 8 }}; j += 2) {
    const float8 x = (float8)(scores[j] - top.xxyy, scores[j + 1] - top.xxyy);
    const float8 p = (float8)(quick_exp(x.s01), quick_exp(x.s23), quick_exp(x.s45), quick_exp(x.s67));
    weights += p.s02 + p.s13 + p.s46 + p.s57;
    const uint4 a = pack_halves(p);
#pragma unroll
    for (int i = 0; i < {{ w }}; i += 2) {
      const uint4 b = ldmatrix_transposed(value_tile + (j * 8 + lane_id % 16) * {{ w + 1 }} + i + lane_id / 16);
      sums[i] = mma_f16(a, b.lo, sums[i]);
      if (i + 1 < {{ value_size // 8 }}) sums[i + 1] = mma_f16(a, b.hi, sums[i + 1]);
    }
  }
{% if run %}
  if ((first + {{ tile }}) % {{ run }} == 0) {
    {{ long_sums.carry("sum_totals", "float4", w, "sums[i]", "rescaled.xxyy") | indent(4) }}
    {{ long_sums.carry("weight_total", "float2", 1, "weights", "rescaled") | indent(4) }}
    has_carried = true, rescaled = 1;
  }
{% endif %}
}
{% if run %}
if (has_carried) {
  {{ long_sums.restore("sum_totals", w, "sums[i]", "rescaled.xxyy") | indent(2) }}
  {{ long_sums.restore("weight_total", 1, "weights", "rescaled") | indent(2) }}
}
{% endif %}

#pragma unroll
for (int distance = 1; distance <= 2; ++distance)
  weights += (float2)(shuffle_xor(weights.x, distance), shuffle_xor(weights.y, distance));
// Two threads trade pairs from two fragments, so that each has four columns of one.
const bool is_odd = lane_id % 2;
#pragma unroll
for (int i = 0; i < {{ w }}; ++i) {
  const int row = {{ first_row }} + warp * 16 + lane_id / 4 + i % 2 * 8, column = (i / 2 * 2 + is_odd) * 8 + lane_id % 4 / 2 * 4;
  const float weight = i % 2 ? weights.y : weights.x;
  const float4 own = i % 2 ? (float4)(sums[i & ~1].hi, sums[i].hi) : (float4)(sums[i].lo, sums[i | 1].lo);
  const float2 given = is_odd ? own.lo : own.hi, taken = (float2)(shuffle_xor(given.x, 1), shuffle_xor(given.y, 1));
  const float4 total = {{ is_void }} ? 0 : (is_odd ? (float4)(taken, own.hi) : (float4)(own.lo, taken)) * (1 / weight);
  {{ epilogue | indent(2) }}
}
