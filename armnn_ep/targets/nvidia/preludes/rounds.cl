// How the groups of a round wait for those of the last. The rounds take turns at the counters, so that
// the groups that wait do not all poll one.

#define COUNTERS 16  // as many as a megakernel has stages

void await_round(global int *words, int round, int groups) {
  Progress progress = {.words = words};
  if (round) progress.before = (round - 1) % COUNTERS, progress.awaited = ((round - 1) / COUNTERS + 1) * groups;
  await_stage(&progress, {{ Assumption.SHORT_WAITS.value }});
}

// The last group of all clears the counts for the next launch.
void finish_round(global int *words, int round, int groups, int rounds) {
  const Progress progress = {.words = words};
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0 && round >= 0) {
    global int *count = FINISHED(&progress, round % COUNTERS);
    if (round < rounds - 1) {
      release_count(count);
    } else if (atomic_inc(count) == (round / COUNTERS + 1) * groups - 1) {
      for (int counter = 0; counter < COUNTERS; ++counter) atomic_xchg(FINISHED(&progress, counter), 0);
    }
  }
}

// For groups that stay for all rounds. It says whether this one is to be run.
bool start_round(global int *words, int round, int groups, int rounds) {
  finish_round(words, round - 1, groups, rounds);
  await_round(words, round < rounds ? round : 0, groups);
  return round < rounds;
}
