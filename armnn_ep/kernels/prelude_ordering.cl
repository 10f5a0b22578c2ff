// What chains need beyond OpenCL 1.2, in NVIDIA's PTX.

// Adds one, after all that the group wrote before its last barrier.
void release_count(global int *count) { asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(count) : "memory"); }

// The whole group waits for that many releases. Acquiring empties the unit's cache, so it is done once.
void acquire_count(global int *count, int wanted) {
  if (get_local_id(0) == 0 && wanted) {
    int seen;
    do asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
    while (seen < wanted);
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

// Barriers do not wait for work-items that have left.
void leave_unless(bool is_needed) {
  if (!is_needed) asm volatile("exit;" ::: "memory");
}
