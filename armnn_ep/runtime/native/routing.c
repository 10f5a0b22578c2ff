// A partition's runs on the CPU provider, and the timing of both providers.
#include "abi.h"

#include <time.h>

enum { MAX_PAUSE = 500 };  // milliseconds

uint64_t routing_runs[2];
int32_t routing_active_runs, routing_is_paused;

static void nap(void) { nanosleep(&(struct timespec){0, 1000000}, NULL); }

int32_t size_class_of(const HostTensor *inputs, size_t count) {
  uint64_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    uint64_t bytes = inputs[i].element_bytes;
    for (size_t axis = 0; axis < inputs[i].rank; ++axis) bytes *= inputs[i].shape[axis];
    total += bytes;
  }
  return total ? 64 - __builtin_clzll(total) : 0;
}

double begin_run(void) {
  for (int waited = 0; __atomic_load_n(&routing_is_paused, __ATOMIC_SEQ_CST) && waited < MAX_PAUSE; ++waited) nap();
  __atomic_add_fetch(&routing_active_runs, 1, __ATOMIC_SEQ_CST);
  return replay_seconds();
}

void end_run(Routing *routing, double start) {
  __atomic_add_fetch(&routing->busy_nanoseconds, (uint64_t)(1e9 * (replay_seconds() - start)), __ATOMIC_RELAXED);
  __atomic_sub_fetch(&routing_active_runs, 1, __ATOMIC_SEQ_CST);
}

void count_run(Routing *routing, int32_t size_class, int32_t route) {
  __atomic_add_fetch(&routing->runs[size_class][route], 1, __ATOMIC_RELAXED);
  __atomic_add_fetch(&routing_runs[route], 1, __ATOMIC_RELAXED);
}

void routing_take_session(Routing *routing) {
  __atomic_store_n(&routing->session, NULL, __ATOMIC_SEQ_CST);
  while (__atomic_load_n(&routing->users, __ATOMIC_SEQ_CST)) nap();
}

static void *run_session(const CpuSession *session, const void *run_options, void **inputs, void **results) {
  memset(results, 0, session->output_count * sizeof *results);
  const char *const *output_names = session->names + session->input_count;
  return Run(session->handle, run_options, session->names, inputs, session->input_count, output_names, session->output_count, results);
}

// All outputs are made before any is written, so that a cache which is updated in place stays whole.
static void *hand_over(Routing *routing, const CpuSession *session, void **results, const HostTensor *inputs, MakeOutput make_output, void *context) {
  void *targets[session->output_count], *status = NULL;
  size_t bytes[session->output_count], rank;
  for (size_t i = 0; i < session->output_count; ++i) {
    const int64_t *shape;
    int type;
    if ((status = GetTensorElementTypeAndShapeDataReference(results[i], &type, &shape, &rank))) return status;
    if ((status = GetTensorSizeInBytes(results[i], &bytes[i]))) return status;
    targets[i] = make_output(context, i, shape, rank);
    for (size_t j = 0; j < session->input_count; ++j)
      if (bytes[i] && targets[i] == inputs[j].data) routing->updates_in_place = true;
  }
  for (size_t i = 0; !status && !routing->updates_in_place && i < session->output_count; ++i) {
    const void *source;
    if (targets[i] && bytes[i] && !(status = GetTensorData(results[i], &source))) memcpy(targets[i], source, bytes[i]);
  }
  return status;
}

bool run_on_cpu(Routing *routing, void **values, const HostTensor *inputs, MakeOutput make_output, void *context, void **status) {
  __atomic_add_fetch(&routing->users, 1, __ATOMIC_SEQ_CST);
  const CpuSession *session = __atomic_load_n(&routing->session, __ATOMIC_SEQ_CST);
  if (session) {
    void *results[session->output_count];
    *status = run_session(session, own_run_options(), values, results);
    if (!*status) *status = hand_over(routing, session, results, inputs, make_output, context);
    for (size_t i = 0; i < session->output_count; ++i) ReleaseValue(results[i]);
  }
  __atomic_sub_fetch(&routing->users, 1, __ATOMIC_SEQ_CST);
  return session && !routing->updates_in_place;
}

double routing_time_cpu(const CpuSession *session, void *run_options, void **inputs) {
  void *results[session->output_count];
  const double start = replay_seconds();
  void *status = run_session(session, run_options, inputs, results);
  const double seconds = replay_seconds() - start;
  for (size_t i = 0; i < session->output_count; ++i) ReleaseValue(results[i]);
  return status ? ReleaseStatus(status), -1 : seconds;
}

static void *given_output(void *outputs, int32_t position, const int64_t *shape, size_t rank) { return ((void **)outputs)[position]; }

double routing_time_device(Stream *stream, const HostTensor *inputs, void **outputs, IsCancelled is_cancelled) {
  Binding *binding = NULL;
  const double start = replay_seconds();
  if (replay_find(stream, inputs, &binding) || !binding || replay_run(stream, binding, inputs, given_output, is_cancelled, outputs)) return -1;
  return replay_seconds() - start;
}
