// RunOptions.terminate. ONNX Runtime looks at it only between nodes, and a partition is one node.
#include "abi.h"

typedef struct ActiveRun {
  struct ActiveRun *next;
  pthread_t thread;
  const volatile bool *terminate;
} ActiveRun;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ActiveRun *active_runs;
static ptrdiff_t flag_offset = -1;

static void set_flag(void *options, bool value) {
  void *status = value ? RunOptionsSetTerminate(options) : RunOptionsUnsetTerminate(options);
  if (status) ReleaseStatus(status);
}

// The API sets the flag but does not read it. So find the byte that it sets, in options of our own.
// If there is none, runs cannot be terminated.
void find_terminate_flag(void) {
  volatile char *options = NULL;
  void *status = CreateRunOptions((void **)&options);
  if (status) return ReleaseStatus(status);
  const size_t size = allocated_bytes((void *)options);  // C++'s `new` takes it from malloc.
  for (size_t offset = 0; flag_offset < 0 && offset < size; ++offset) {
    set_flag((void *)options, true);
    const char when_set = options[offset];
    set_flag((void *)options, false);
    if (when_set && !options[offset]) flag_offset = offset;
  }
  ReleaseRunOptions((void *)options);
}

void *on_run_start(void *provider, const char *options) {
  if (flag_offset < 0) return NULL;
  ActiveRun *run = malloc(sizeof *run);
  if (!run) return CreateStatus(ORT_FAIL, "armnn_ep: out of memory");
  pthread_mutex_lock(&lock);
  *run = (ActiveRun){active_runs, pthread_self(), (const bool *)(options + flag_offset)};
  active_runs = run;
  pthread_mutex_unlock(&lock);
  return NULL;
}

static ActiveRun **own_run(void) {
  ActiveRun **link = &active_runs;
  while (*link && !pthread_equal((*link)->thread, pthread_self())) link = &(*link)->next;
  return link;
}

void forget_run(void) {
  pthread_mutex_lock(&lock);
  ActiveRun **link = own_run(), *run = *link;
  if (run) *link = run->next;
  pthread_mutex_unlock(&lock);
  free(run);
}

const void *own_run_options(void) {
  pthread_mutex_lock(&lock);
  const ActiveRun *own = *own_run();
  pthread_mutex_unlock(&lock);
  return own ? (const char *)own->terminate - flag_offset : NULL;
}

// In parallel execution a pool's thread computes, and cannot tell for which run. It stops if all do.
bool is_terminated(void) {
  pthread_mutex_lock(&lock);
  const ActiveRun *own = *own_run();
  bool result = own ? *own->terminate : active_runs != NULL;
  for (const ActiveRun *run = active_runs; run && !own; run = run->next) result &= *run->terminate;
  pthread_mutex_unlock(&lock);
  return result;
}
