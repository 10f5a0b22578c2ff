// The tests of kernels/half_range.py. Each tensor has two bits, after the run's other reports.
#define SAW_TINY 1
#define SAW_NORMAL 2

// A few work-items are witnesses enough that a tensor has normal values, and keep the atomics few.
void report_range(global int *report, int tensor, float largest, int group, int group_size) {
  const bool is_witness = group == 0 || get_local_id(0) == (uint)group * 37 % group_size;
  const int saw = largest >= 0x1p-14f ? SAW_NORMAL * is_witness : SAW_TINY * (largest > 0);
  if (saw) atomic_or(report + {{ ErrorWord.FIRST_RANGE_WORD }} + tensor / 16 % {{ ErrorWord.RANGE_WORDS }}, saw << tensor % 16 * 2);
  if (largest >= 65520.0f) atomic_or(report + 1, {{ Speculation.HALF_RANGE.value }});  // It would round to infinity.
}

void audit_range(global int *report, int word) {
  const uint saw = atomic_xchg(report + {{ ErrorWord.FIRST_RANGE_WORD }} + word, 0);
  if (saw & ~(saw >> 1) & 0x55555555) atomic_or(report + 1, {{ Speculation.HALF_RANGE.value }});
}
