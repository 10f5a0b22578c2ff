// How the groups of a kernel that repeats wait for those of the turn before. The turns go round the
// counters, so that the groups that wait do not all poll one.

#define COUNTERS 16  // as many as a megakernel has stages

typedef struct {
  global int *words;
  int rounds, stages, stage;
  int groups, groups_before;  // of this stage, and of the one that it waits for
} Turns;

void await_turn(const Turns *turns, int round) {
  const int before = round * turns->stages + turns->stage - 1;
  Progress progress = {.words = turns->words};
  if (before >= 0 && round < turns->rounds)
    progress.before = before % COUNTERS, progress.awaited = (before / COUNTERS + 1) * turns->groups_before;
  await_stage(&progress, {{ Speculation.SHORT_WAITS.value }});
}

// The last group of all clears the counts for the next launch.
void finish_turn(const Turns *turns, int round) {
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0 && round >= 0) {
    const int turn = round * turns->stages + turns->stage;
    global int *count = FINISHED(turns, turn % COUNTERS);
    if (turn < turns->rounds * turns->stages - 1) {
      release_count(count);
    } else if (atomic_inc(count) == (turn / COUNTERS + 1) * turns->groups - 1) {
      for (int counter = 0; counter < COUNTERS; ++counter) atomic_xchg(FINISHED(turns, counter), 0);
    }
  }
}

// For groups that stay for all rounds. It says whether this one is to be run.
bool start_round(const Turns *turns, int round) {
  finish_turn(turns, round - 1);
  await_turn(turns, round);
  return round < turns->rounds;
}
