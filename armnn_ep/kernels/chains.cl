{# An @ stands for the chain's name. #}
{% for case in cases %}
__attribute__((always_inline)) static void @_{{ case.kernel.name }}{{ case.definition }}
{% endfor %}
kernel void @(
{% for link in range(length) %}
    int end{{ link }},
{% endfor %}
{% for number, type in types | dictsort %}
    {{ type }}argument{{ number }}{{ ") {" if loop.last else "," }}
{% endfor %}
  local uint4 pool[{{ pool }}] __attribute__((aligned({{ alignment }})));
  Place place = {.words = argument0, .group = get_group_id(0), .end = INT_MAX};
{% for link in range(length) %}
  pass_link(&place, end{{ link }});
{% endfor %}
  await_link(&place, {{ short_waits }});
  switch (place.link) {
{% for case in cases %}
{% for link in case.links %}
    case {{ link }}:
{% endfor %}
      leave_unless(get_local_id(0) < {{ case.kernel.group_size }});
      @_{{ case.kernel.name }}(place.group - place.start, pool, {{ case.arguments | join(", ") }});
      break;
{% endfor %}
  }
  finish_link(&place, end{{ length - 1 }});
}
