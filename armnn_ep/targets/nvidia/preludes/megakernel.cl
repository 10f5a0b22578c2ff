// How the groups of a megakernel wait for each other. NVIDIA's GPUs start groups in order, so one waits
// only for others that are already running, and megakernels that share a device cannot deadlock.
// Nothing promises that order, so a wait is bounded.

// After the error word, each stage counts its finished groups in a cache line of its own.
#define FINISHED(PROGRESS, STAGE) ((PROGRESS)->words + 32 * ((STAGE) + 1))

typedef struct {
  global int *words;
  int group;
  int stage, start, end;  // that the group belongs to, and the range of its groups
  int before, awaited;   // the last stage before it that has any groups, and how many
} Progress;

// Moves on to the next stage, if the group is past this one's end.
void pass_stage(Progress *progress, int end) {
  if (progress->group < end) {
    progress->end = min(progress->end, end);
  } else {
    if (end > progress->start) progress->before = progress->stage, progress->awaited = end - progress->start;
    progress->stage += 1, progress->start = end;
  }
}

// A group that gives up goes on with whatever is in memory, and the host repeats the run.
void await_stage(const Progress *progress, int short_waits) {
  if (get_local_id(0) == 0 && progress->awaited) {
    global int *count = FINISHED(progress, progress->before), *refuted = progress->words + 1;
    for (int polls = 1; poll(count) < progress->awaited; ++polls) {
      if (polls % 1024 == 0 && (polls >= MAX_POLLS || poll(refuted) & short_waits)) {
        atomic_or(refuted, short_waits);
        break;
      }
    }
    acquire_count(count);
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

// The last group of all clears the counts for the next launch.
void finish_stage(const Progress *progress, int megakernel_end) {
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    if (progress->end < megakernel_end) {
      release_count(FINISHED(progress, progress->stage));
    } else if (atomic_inc(FINISHED(progress, progress->stage)) == progress->end - progress->start - 1) {
      for (int stage = 0; stage <= progress->stage; ++stage) atomic_xchg(FINISHED(progress, stage), 0);
    }
  }
}
