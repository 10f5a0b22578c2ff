{# An @ stands for the launch's name. #}
__attribute__((always_inline)) static void @_round{{ definition }}
kernel void @(int groups, int rounds, global void *words{% for each in parameters %}, {{ each }}{% endfor %}) {
  local uint4 pool[{{ pool }}] __attribute__((aligned({{ alignment }})));
  // The rounds take turns at the counters, so that the groups that wait do not all poll one.
  const int round = get_group_id(0) / groups, counters = {{ counters }};
  Progress progress = {.words = words};
  if (round) progress.before = (round - 1) % counters, progress.awaited = ((round - 1) / counters + 1) * groups;
  await_stage(&progress, {{ Assumption.SHORT_WAITS.value }});
  @_round(get_group_id(0) % groups, pool, {{ arguments | join(", ") }});
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    global int *count = FINISHED(&progress, round % counters);
    if (round < rounds - 1) {
      release_count(count);
    } else if (atomic_inc(count) == (round / counters + 1) * groups - 1) {
      for (int counter = 0; counter < counters; ++counter) atomic_xchg(FINISHED(&progress, counter), 0);
    }
  }
}
