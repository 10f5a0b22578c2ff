{# An @ stands for the launch's name. #}
__attribute__((always_inline)) static void @_round{{ definition }}
kernel void @(int groups, int rounds, global void *words{% for each in parameters %}, {{ each }}{% endfor %}) {
  local uint4 pool[{{ pool }}] __attribute__((aligned({{ alignment }})));
  const int round = get_group_id(0) / groups;
{% if is_persistent %}
  @_round(get_group_id(0), pool, groups, rounds, words, {{ arguments | join(", ") }});
{% else %}
  await_round(words, round, groups);
  @_round(get_group_id(0) % groups, pool, {{ arguments | join(", ") }});
  finish_round(words, round, groups, rounds);
{% endif %}
}
