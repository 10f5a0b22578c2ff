{% set d, w = head_size // key_width, value_size // value_width %}
{% set key_vector, value_vector, score_vector = "float%d" % key_width, "float%d" % value_width, "float%d" % score_width %}
{% set score_vectors, each = tile // score_width, tile // shares %}
{% macro for_each(count) %}
for (int i = first_item; i < {{ count }}; i += {{ items }})
{%- endmacro %}
{# Combines a vector's lanes into the float `name`1. #}
{% macro across_lanes(name, vector, width, spelling) %}
const float{{ width if width > 1 }} {{ name }}{{ width }} = {{ vector }};
{% if width > 1 %}
{{ across_lanes(name, spelling.format(name ~ width ~ ".lo", name ~ width ~ ".hi"), width // 2, spelling) }}
{%- endif %}
{%- endmacro %}
{% set first_sizes = [rows * tile, rows * tile * lanes, rows * head_size] %}
{% do reserve("float16", "shared", ([first_sizes | sum, shares * rows * value_size if shares > 1 else 0] | max + 15) // 16) %}
{% do reserve("float16", "weight_tile", rows * tile // 16) %}
{% do reserve("float", "running_max", rows) %}
// Flash decoding: the softmax and the weighted sum of {{ tile }} keys, for {{ rows }} queries.
local float *scores = (local float *)shared, *dots = scores + {{ first_sizes[0] }}, *weights = (local float *)weight_tile;
local {{ key_vector }} *query = (local {{ key_vector }} *)(dots + {{ first_sizes[1] }});
{{ setup }}
const int start = max({{ first }}, {{ first_key }}), end = min({{ first }} + {{ tile }}, {{ last_key }});
const int live_rows = min({{ rows }}, {{ queries }} - {{ first_row }});
global float2 *softmaxes = (global float2 *){{ softmaxes }} + {{ first_part }};
// If the mask hides the whole tile, all loops are empty. PoCL miscompiles a return before a barrier.
const int first_item = start < end ? get_local_id(0) : INT_MAX;
for (int i = get_local_id(0); start >= end && i < live_rows; i += {{ items }}) softmaxes[i * {{ splits }}] = (float2)(-FLT_MAX, 0);

{% set early_keys = tile * lanes == items and head_size // lanes <= spare %}
{% set early_values = early_keys and shares * w == items and head_size // lanes + each * value_width <= spare %}
{% set key_place = "token = clamp(%s + i / %d, start, end - 1), vector = step * %d + i %% %d" % (first, lanes, lanes, lanes) %}
{% set value_place = "key = i / %d * %d + step, token = clamp(%s + key, start, end - 1), vector = i %% %d" % (w, each, first, w) %}
{# Loads that are under way together wait for memory once. #}
{% macro fetch_early(name, vector, steps, place) %}
{{ vector }} {{ name }}s[{{ steps }}];
if (start < end) {
#pragma unroll
  for (int step = 0; step < {{ steps }}; ++step) {
    const int i = get_local_id(0), {{ place }};
    {{ vector }} fetched;
    {{ fetch[name] | indent(4) }}
    {{ name }}s[step] = fetched;
  }
}
{%- endmacro %}
{{ fetch_early("key", key_vector, d // lanes, key_place) if early_keys }}
{{ fetch_early("value", value_vector, each, value_place) if early_values }}
{{ for_each(rows * d) }} {
  const int token = {{ first_row }} + i / {{ d }}, vector = i % {{ d }};
  {{ key_vector }} fetched;
  {{ fetch.query | indent(2) }}
  query[i] = fetched;
}
barrier(CLK_LOCAL_MEM_FENCE);

// {{ lanes }} work-items share a key. Hidden keys may hold anything, so the nearest visible one is read.
{{ for_each(tile * lanes) }} {
  {{ key_vector }} fetched;
  {{ key_vector if items == 1 else "float" }} sums[{{ rows }}];
#pragma unroll
  for (int r = 0; r < {{ rows }}; ++r) sums[r] = 0;
#pragma unroll {{ d // lanes if early_keys else unrolled }}
  for (int step = 0; step < {{ d // lanes }}; ++step) {
    const int {{ key_place }};
    {{ "fetched = keys[step];" if early_keys else fetch.key | indent(4) }}
#pragma unroll
    for (int r = 0; r < {{ rows }}; ++r) {
      const {{ key_vector }} q = query[r * {{ d }} + vector];
{% for lane in ([""] if items == 1 else ".s0 .s1 .s2 .s3 .s4 .s5 .s6 .s7".split()[:key_width]) %}
      sums[r] += q{{ lane }} * fetched{{ lane }};
{% endfor %}
    }
  }
#pragma unroll
  for (int r = 0; r < {{ rows }}; ++r) {
    {{ across_lanes("dot", "sums[r]", key_width if items == 1 else 1, "{} + {}") | trim | indent(4) }}
    dots[r * {{ tile * lanes }} + i] = dot1;
  }
}
barrier(CLK_LOCAL_MEM_FENCE);

{{ for_each(rows * tile) }} {
  const int row = {{ first_row }} + i / {{ tile }}, wanted = {{ first }} + i % {{ tile }}, token = clamp(wanted, start, end - 1);
  float score = 0;
#pragma unroll
  for (int lane = 0; lane < {{ lanes }}; ++lane) score += dots[i * {{ lanes }} + lane];
  {{ score | indent(2) }}
  scores[i] = wanted == token ? score : -INFINITY;
}
barrier(CLK_LOCAL_MEM_FENCE);

{{ for_each(rows * score_vectors) }} {
  local const {{ score_vector }} *line = (local {{ score_vector }} *)scores + i / {{ score_vectors }} * {{ score_vectors }};
  {{ score_vector }} largest = -FLT_MAX;
#pragma unroll 4
  for (int j = 0; j < {{ score_vectors }}; ++j) largest = line[j] > largest ? line[j] : largest;
  {{ across_lanes("top", "largest", score_width, "max({}, {})") | trim | indent(2) }}
  ((local {{ score_vector }} *)weights)[i] = exp(line[i % {{ score_vectors }}] - top1);
  if (i % {{ score_vectors }} == 0) running_max[i / {{ score_vectors }}] = top1;
}
barrier(CLK_LOCAL_MEM_FENCE);

// A work-item sums one vector of the values, over one in {{ shares }} of the keys.
global {{ value_vector }} *results = (global {{ value_vector }} *){{ part_sums }} + {{ first_part }} * {{ w }};
local {{ value_vector }} *share_sums = (local {{ value_vector }} *)shared;
{{ for_each(shares * w) }} {
  const int share = i / {{ w }}, vector = i % {{ w }};
  {{ value_vector }} fetched, sums[{{ rows }}];
#pragma unroll
  for (int r = 0; r < {{ rows }}; ++r) sums[r] = 0;
#pragma unroll {{ each if early_values else unrolled }}
  for (int step = 0; step < {{ each }}; ++step) {
    const int {{ value_place }};
    {{ "fetched = values[step];" if early_values else fetch.value | indent(4) }}
#pragma unroll
    for (int r = 0; r < {{ rows }}; ++r) sums[r] += weights[r * {{ tile }} + key] * fetched;
  }
#pragma unroll
  for (int r = 0; r < {{ rows }}; ++r)
{% if shares > 1 %}
    share_sums[(share * {{ rows }} + r) * {{ w }} + vector] = sums[r];
{% else %}
    if (r < live_rows) results[r * {{ splits }} * {{ w }} + vector] = sums[r];
{% endif %}
}
{% if shares > 1 %}
barrier(CLK_LOCAL_MEM_FENCE);
{{ for_each("live_rows * %d" % w) }} {
  {{ value_vector }} total = 0;
#pragma unroll 4
  for (int share = 0; share < {{ shares }}; ++share) total += share_sums[share * {{ rows * w }} + i];
  results[i / {{ w }} * {{ splits }} * {{ w }} + i % {{ w }}] = total;
}
{% endif %}
{{ for_each("live_rows") }} {
  {{ score_vector }} total = 0;
#pragma unroll 4
  for (int j = 0; j < {{ score_vectors }}; ++j) total += ((local {{ score_vector }} *)weights)[i * {{ score_vectors }} + j];
  {{ across_lanes("weight", "total", score_width, "{} + {}") | trim | indent(2) }}
  softmaxes[i * {{ splits }}] = (float2)(running_max[i], weight1);
}
