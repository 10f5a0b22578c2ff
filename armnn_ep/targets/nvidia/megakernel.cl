{# An @ stands for the megakernel's name. #}
{% for case in cases %}
__attribute__((always_inline)) static void @_{{ case.kernel.name }}{{ case.definition }}
{% endfor %}
kernel void @(
{% for stage in range(length) %}
    int end{{ stage }},
{% endfor %}
{% for number, type in types | dictsort %}
    {{ type }}argument{{ number }}{{ ") {" if loop.last else "," }}
{% endfor %}
  local uint4 pool[{{ pool }}] __attribute__((aligned({{ alignment }})));
  Progress progress = {.words = argument0, .group = get_group_id(0), .end = INT_MAX};
{% for stage in range(length) %}
  pass_stage(&progress, end{{ stage }});
{% endfor %}
  await_stage(&progress, {{ Speculation.SHORT_WAITS.value }});
  switch (progress.stage) {
{% for case in cases %}
{% for stage in case.stages %}
    case {{ stage }}:
{% endfor %}
      leave_unless(get_local_id(0) < {{ case.kernel.group_size }});
      @_{{ case.kernel.name }}(progress.group - progress.start, pool, {{ case.arguments | join(", ") }});
      break;
{% endfor %}
  }
  finish_stage(&progress, end{{ length - 1 }});
}
