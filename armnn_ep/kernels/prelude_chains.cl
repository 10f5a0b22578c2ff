// How the groups of a chain wait for each other. NVIDIA's GPUs start groups in order, so one waits
// only for others that are already running, and chains that share a device cannot deadlock.
// Nothing promises that order, so a wait is bounded.

// After the error word, each link counts its finished groups in a cache line of its own.
#define FINISHED(PLACE, LINK) ((PLACE)->words + 32 * ((LINK) + 1))

typedef struct {
  global int *words;
  int group;
  int link, start, end;  // that the group belongs to, and the range of its groups
  int before, awaited;   // the last link before it that has any groups, and how many
} Place;

// Moves on to the next link, if the group is past this one's end.
void pass_link(Place *place, int end) {
  if (place->group < end) {
    place->end = min(place->end, end);
  } else {
    if (end > place->start) place->before = place->link, place->awaited = end - place->start;
    place->link += 1, place->start = end;
  }
}

// A group that gives up goes on with whatever is in memory, and the host repeats the run.
void await_link(const Place *place, int short_waits) {
  if (get_local_id(0) == 0 && place->awaited) {
    global int *count = FINISHED(place, place->before), *refuted = place->words + 1;
    for (int polls = 1; poll(count) < place->awaited; ++polls) {
      if (polls % 1024 == 0 && (polls >= MOST_POLLS || poll(refuted) & short_waits)) {
        atomic_or(refuted, short_waits);
        break;
      }
    }
    acquire_count(count);
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

// The last group of all clears the counts for the next launch.
void finish_link(const Place *place, int chain_end) {
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    if (place->end < chain_end) {
      release_count(FINISHED(place, place->link));
    } else if (atomic_inc(FINISHED(place, place->link)) == place->end - place->start - 1) {
      for (int link = 0; link <= place->link; ++link) atomic_xchg(FINISHED(place, link), 0);
    }
  }
}
