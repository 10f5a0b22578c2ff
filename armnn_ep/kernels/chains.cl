{# An @ stands for the chain's name. #}
{% for name, definition in functions.items() %}
__attribute__((always_inline)) static void @_{{ name }}{{ definition }}
{% endfor %}
kernel void @(
{% for _ in links %}
    int end{{ loop.index0 }},
{% endfor %}
{% for number, type in types | dictsort %}
    {{ type }}argument{{ number }}{{ ") {" if loop.last else "," }}
{% endfor %}
  local uint4 pool[{{ pool }}] __attribute__((aligned({{ alignment }})));
  Place place = {.words = argument0, .group = get_group_id(0), .end = INT_MAX};
{% for _ in links %}
  pass_link(&place, end{{ loop.index0 }});
{% endfor %}
  acquire_count(FINISHED(&place, place.before), place.awaited);
  switch (place.link) {
{% for kernel, numbers in links %}
    case {{ loop.index0 }}:
      leave_unless(get_local_id(0) < {{ kernel.group_size }});
      @_{{ kernel.name }}(place.group - place.start, pool, argument{{ numbers | join(", argument") }});
      break;
{% endfor %}
  }
  finish_link(&place, end{{ links | length - 1 }});
}
