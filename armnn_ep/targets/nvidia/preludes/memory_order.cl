// What megakernels need beyond OpenCL 1.2, in NVIDIA's PTX.

// Adds one, after all that the group wrote before its last barrier.
void release_count(global int *count) { asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(count) : "memory"); }

// Each poll goes to the GPU's shared cache, so this many take some tenths of a second.
#define MAX_POLLS (1 << 20)

int poll(global int *word) {
  int seen;
  asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(word) : "memory");
  return seen;
}

// Lets the group see all that was released. It empties the unit's cache, so it is done once.
void acquire_count(global int *count) {
  int seen;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
}

// Barriers do not wait for work-items that have left.
void leave_unless(bool is_needed) {
  if (!is_needed) asm volatile("exit;" ::: "memory");
}
