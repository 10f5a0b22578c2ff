{# An @ stands for the launch's name. #}
{% for definition in definitions %}
__attribute__((always_inline)) static void @_{{ loop.index0 }}{{ definition }}
{% endfor %}
{% set is_pair = definitions | length == 2 %}
kernel void @(int rounds, int first, int all, global void *words{% for each in parameters %}, {{ each }}{% endfor %}) {
  local uint4 pool[{{ pool }}] __attribute__((aligned({{ alignment }})));
  const int round = get_group_id(0) / all, place = get_group_id(0) % all;
{% if is_pair %}
  const int stage = place >= first, groups = stage ? all - first : first;
  const Turns turns = {words, rounds, 2, stage, groups, all - groups};
{% else %}
  const Turns turns = {words, rounds, 1, 0, all, all};
{% endif %}
{% if not is_persistent %}
  await_turn(&turns, round);
{% endif %}
{% for each in arguments %}
  if (turns.stage == {{ loop.index0 }}) @_{{ loop.index0 }}(place{{ " - first" if loop.index0 }}, pool, &turns, {{ each | join(", ") }});
{% endfor %}
{% if not is_persistent %}
  finish_turn(&turns, round);
{% endif %}
}
