{% set rows, vector = vectors * width, "float%d" % width %}
{% macro each_vector(name, first, tokens, size, width) %}
for (int i = 0; i < {{ tokens }}; ++i) {
  for (int vector = 0; vector < {{ size // width }}; ++vector) {
    const int token = {{ first }} + i;
    float{{ width }} fetched;
    {{ fetch[name] | indent(4) }}
    {{ caller() | trim | indent(4) }}
  }
}
{%- endmacro %}
{# `block` vectors of sums for each of the queries', over `terms` products of a vector and a float. #}
{% macro multiply(block, terms, lanes, factor) %}
{{ vector }} parts[{{ block * vectors }}];
#pragma unroll
for (int i = 0; i < {{ block * vectors }}; ++i) parts[i] = 0;
#pragma unroll 2
for (int k = 0; k < {{ terms }}; ++k) {
#pragma unroll
  for (int i = 0; i < {{ block * vectors }}; ++i) parts[i] += {{ lanes }}[k * {{ vectors }} + i % {{ vectors }}] * {{ factor.format("(start + i / %d)" % vectors) }};
}
{%- endmacro %}
// FlashAttention for {{ rows }} queries, one in each lane, and {{ tile }} keys at a time.
{{ setup }}
union { {{ vector }} all[{{ head_size * vectors }}]; float at[{{ head_size }}][{{ rows }}]; } query;
union { {{ vector }} all[{{ tile * vectors }}]; float at[{{ tile }}][{{ rows }}]; } scores;
union { {{ vector }} all[{{ value_size * vectors }}]; float at[{{ value_size }}][{{ rows }}]; } sums;
// The largest score so far, and the sum of exp(score - top).
union { {{ vector }} all[{{ vectors }}]; float at[{{ rows }}]; } running_max, weights;
float lines[{{ tile * [head_size, value_size] | max }}] __attribute__((aligned(64)));  // of keys, and then of values
{% call each_vector("query", first_row, rows, head_size, key_width) %}
{% for lane in range(key_width) %}
query.at[vector * {{ key_width }} + {{ lane }}][i] = fetched.s{{ "%x" % lane }};
{% endfor %}
{% endcall %}

for (int i = 0; i < {{ value_size * vectors }}; ++i) sums.all[i] = 0;
for (int v = 0; v < {{ vectors }}; ++v) running_max.all[v] = -FLT_MAX, weights.all[v] = 0;
{% if run %}
{{ vector }} totals[{{ (value_size + 1) * vectors }}], rescaled[{{ vectors }}];
bool has_carried = false;
{% endif %}

for (int first = {{ first_key }} / {{ tile }} * {{ tile }}; first < {{ last_key }}; first += {{ tile }}) {
  const int count = min({{ tile }}, {{ last_key }} - first);
{% filter indent(2, first=true) %}
{% call each_vector("key", "first", "(count + %d) / %d * %d" % (key_block - 1, key_block, key_block), head_size, key_width) %}
vstore{{ key_width }}(fetched, vector, lines + i * {{ head_size }});
{% endcall %}
{% endfilter %}

  for (int start = 0; start < count; start += {{ key_block }}) {
    {{ multiply(key_block, head_size, "query.all", "lines[{} * %d + k]" % head_size) | indent(4) }}
#pragma unroll
    for (int i = 0; i < {{ key_block * vectors }}; ++i) scores.all[start * {{ vectors }} + i] = parts[i];
  }
  for (int j = 0; j < count; ++j) {
#pragma clang loop vectorize_width({{ width }}) interleave_count(1) unroll(disable)
    for (int lane = 0; lane < {{ rows }}; ++lane) {
      const int row = {{ first_row }} + lane, token = first + j;
      float score = scores.at[j][lane];
      {{ score | indent(6) }}
      scores.at[j][lane] = score;
    }
  }

  {{ vector }} rescale[{{ vectors }}];
  for (int v = 0; v < {{ vectors }}; ++v) {
    {{ vector }} top = running_max.all[v], weight = 0;
    for (int j = 0; j < count; ++j) top = scores.all[j * {{ vectors }} + v] > top ? scores.all[j * {{ vectors }} + v] : top;
    for (int j = 0; j < count; ++j) weight += scores.all[j * {{ vectors }} + v] = exp(scores.all[j * {{ vectors }} + v] - top);
    rescale[v] = exp(running_max.all[v] - top);
    running_max.all[v] = top;
    weights.all[v] = weights.all[v] * rescale[v] + weight;
{% if run %}
    rescaled[v] = has_carried ? rescaled[v] * rescale[v] : 1;
{% endif %}
  }

{% filter indent(2, first=true) %}
{% call each_vector("value", "first", "count", value_size, value_width) %}
vstore{{ value_width }}(fetched, vector, lines + i * {{ value_size }});
{% endcall %}
{% endfilter %}

  for (int start = 0; start < {{ value_size }}; start += {{ value_block }}) {
    {{ multiply(value_block, "count", "scores.all", "lines[k * %d + {}]" % value_size) | indent(4) }}
#pragma unroll
    for (int i = 0; i < {{ value_block * vectors }}; ++i)
      sums.all[start * {{ vectors }} + i] = sums.all[start * {{ vectors }} + i] * rescale[i % {{ vectors }}] + parts[i];
  }
{% if run %}
{% set sum = "(*(i < %d ? sums.all + i : weights.all + i %% %d))" % (value_size * vectors, vectors) %}
  if ((first + {{ tile }}) % {{ run }} == 0) {
    for (int i = 0; i < {{ (value_size + 1) * vectors }}; ++i) CARRY({{ vector }}, totals[i], has_carried ? totals[i] * rescaled[i % {{ vectors }}] : 0, {{ sum }})
    for (int v = 0; v < {{ vectors }}; ++v) rescaled[v] = 1;
    has_carried = true;
  }
}
for (int i = 0; has_carried && i < {{ (value_size + 1) * vectors }}; ++i) {{ sum }} += totals[i] * rescaled[i % {{ vectors }}];
{% else %}
}
{% endif %}

for (int lane = 0; lane < {{ rows }}; ++lane) {
  const float weight = weights.at[lane], scale = 1 / weight;
  for (int column = 0; column < {{ value_size }}; column += 4) {
    const int row = {{ first_row }} + lane;
    const float4 sum = (float4)({% for i in range(4) %}sums.at[column + {{ i }}][lane]{{ ", " if i < 3 }}{% endfor %});
    const float4 total = {{ is_void }} ? 0 : sum * scale;
    {{ epilogue | indent(4) }}
  }
}
