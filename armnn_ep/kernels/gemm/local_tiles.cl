// GEMM in {{ tile.rows }}x{{ tile.columns }}x{{ tile.k }} tiles of local memory, double-buffered.
// A work-item sums {{ tile.subtile_rows }}x{{ tile.subtile_columns }}, in runs of four that are spread out to avoid bank conflicts.
{% set slot_size = lines * (pitch.a + pitch.b) %}
{% import "kernels/gemm/staged_loop.cl" as pipeline with context %}
{% set vector, runs = scalar ~ "4", tile.subtile_columns // 4 %}
{% set down, across = tile.rows // tile.subtile_rows, tile.columns // tile.subtile_columns %}
{% set share, results = lines // tile.sliced_k, tile.rows * tile.columns // 4 %}
{% do reserve(vector, "shared", [2 * slot_size, tile.sliced_k * results if tile.sliced_k > 1 else 0] | max) %}
{{ setup }}
const uint member = get_local_id(0) % {{ down * across }}, slice = {{ "get_local_id(0) / %d" % (down * across) if tile.sliced_k > 1 else 0 }};
// Four neighbours make a square. Local memory can broadcast a vector to a pair of them.
{% if down % 2 == 0 %}
const uint x = member / 2 % {{ across }}, y = member / {{ 2 * across }} * 2 + member % 2;
{% else %}
const uint x = member % {{ across }}, y = member / {{ across }};
{% endif %}
{% call pipeline.steps(vector, tile.subtile_rows * runs, vector) %}
    const uint a_tile = ready + slice * {{ share * pitch.a }} + y;
    const uint b_tile = ready + {{ start.b }} + slice * {{ share * pitch.b }} + x;
#pragma unroll 4  // More takes longer to build.
    for (uint k = 0; k < {{ share }}; ++k) {
{% for r in range(tile.subtile_rows // 4) %}
      const {{ vector }} a{{ r }} = shared[a_tile + k * {{ pitch.a }} + {{ r * down }}];
{% endfor %}
{% for c in range(runs) %}
      const {{ vector }} b{{ c }} = shared[b_tile + k * {{ pitch.b }} + {{ c * across }}];
{% endfor %}
{% if range_test %}
      seen |= as_uint(a0.s0);
{% endif %}
{% for r in range(tile.subtile_rows) %}
{% for c in range(runs) if not call %}
      sums[{{ r * runs + c }}] += a{{ r // 4 }}.s{{ r % 4 }} * b{{ c }};
{% endfor %}
{% for c in range(tile.subtile_columns) if call %}
{% set i, n = r * runs + c // 4, c % 4 %}
{% set sum = "halves[%d].s%d%d" % (i, 2 * n, 2 * n + 1) if range_test else "sums[%d].s%d" % (i, n) %}
      {{ sum }} = {{ call.format(a="a%d.s%d" % (r // 4, r % 4), b="b%d.s%d" % (c // 4, c % 4), c=sum) }};
{% endfor %}
{% endfor %}
    }
{% endcall %}

{% for i in range(tile.subtile_rows * runs) %}
{% set r = i // runs %}
{% set row, run = "(y * 4 + %d)" % (r // 4 * down * 4 + r % 4), "(x + %d)" % (i % runs * across) %}
{% if tile.sliced_k > 1 %}
shared[slice * {{ results }} + {{ row }} * {{ tile.columns // 4 }} + {{ run }}] = sums[{{ i }}];
{% else %}
{{ pipeline.store("sums[%d]" % i, row, run ~ " * 4") }}
{% endif %}
{% endfor %}
{% if tile.sliced_k > 1 %}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
for (uint i = get_local_id(0); i < {{ results }}; i += {{ tile.items }}) {
  {{ vector }} slices = shared[i];
#pragma unroll
  for (uint other = 1; other < {{ tile.sliced_k }}; ++other) slices += shared[other * {{ results }} + i];
  {{ pipeline.store("slices", "i / %d" % (tile.columns // 4), "i %% %d * 4" % (tile.columns // 4)) | indent(2) }}
}
{% endif %}
