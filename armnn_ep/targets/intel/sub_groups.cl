{# A family says how a step multiplies, and the `row` and `column` of sum number `i`. #}
{% set lanes, slices = tile.subtile_items, tile.sliced_k %}
{# A work-item's totals lie together. Otherwise the compiler keeps an address for each in registers. #}
{% set total = "totals[item * %d + i]" % count %}
// GEMM in which a sub-group of {{ lanes }} sums {{ tile.subtile_rows }}x{{ tile.subtile_columns }}.
// Without the broadcast, the compiler keeps a copy of all that follows from it for each work-item.
const int sub_group = sub_group_broadcast(get_sub_group_id(), 0), lane = get_sub_group_local_id();
{{ setup }}
{{ sum }} sums[{{ count }}];
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) sums[i] = 0;
{% if period or slices > 1 %}
{% do reserve(sum, "totals", count * tile.items) %}
const int item = sub_group * {{ lanes }} + lane;
{% endif %}

int step = {{ first_step }};
{% if period %}
// The totals of long sums lie in local memory, which leaves the registers to the operands.
#pragma unroll 1  // Unrolled, it makes some convolutions spill.
for (int i = 0; i < {{ count }}; ++i) {{ total }} = 0;
while (step < {{ last_step }}) {
#pragma unroll 1
  for (const int end = min(step + {{ period }}, {{ last_step }}); step < end; ++step) {
    {{ per_step | indent(4) }}
    {{ self.multiply() | trim | indent(4) }}
  }
#pragma unroll
  for (int i = 0; i < {{ count }}; ++i) CARRY({{ sum }}, {{ total }}, {{ total }}, sums[i])
}
{% else %}
#pragma unroll 1
for (; step < {{ last_step }}; ++step) {
  {{ per_step | indent(2) }}
  {{ self.multiply() | trim | indent(2) }}
}
{% endif %}

{% if period or slices > 1 %}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) {{ total }} {{ "+=" if period else "=" }} sums[i];
{% if slices > 1 %}
barrier(CLK_LOCAL_MEM_FENCE);
{% endif %}
#pragma unroll 1
for (int i = {{ slice }}; i < {{ count }}; i += {{ slices }}) {
  {{ sum }} total = 0;
  for (int other = item % {{ tile.items // slices }}; other < {{ tile.items }}; other += {{ tile.items // slices }})
    total += totals[other * {{ count }} + i];
{% else %}
#pragma unroll
for (int i = 0; i < {{ count }}; ++i) {
  const {{ sum }} total = sums[i];
{% endif %}
  {{ self.place() | trim }}
  {{ epilogue | indent(2) }}
}
