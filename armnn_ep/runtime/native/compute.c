// Compute: a run whose Plan is ready goes from here to the device without Python.
#include "abi.h"

#include <stdatomic.h>
#include <time.h>

typedef struct {
  OrtNodeComputeInfo base;
  Routing *routing;
  size_t input_count;
  Stream *idle;
  int32_t places[];
} Partition;

typedef struct {
  Partition *partition;
  void *kernel_context, *status;
  const HostTensor *inputs;
  void **values;  // the same, as OrtValues
  int32_t size_class;
  double polled;  // when Python last had a chance to handle signals
} Call;

static atomic_bool exiting;

static bool lacks_memory(const void *data, const int64_t *shape, size_t rank) {
  for (size_t axis = 0; !data && axis < rank; ++axis)
    if (!shape[axis]) return false;
  return !data;
}

static void *make_output(void *context, int32_t position, const int64_t *shape, size_t rank) {
  Call *run = context;
  const int32_t place = run->partition->places[run->partition->input_count + position];
  void *value = NULL, *data = NULL;
  if (!run->status) run->status = KernelContext_GetOutput(run->kernel_context, place, shape, rank, &value);
  if (!run->status && value) run->status = GetTensorMutableData(value, &data);
  if (!run->status && value && lacks_memory(data, shape, rank)) run->status = allocation_failure();
  return data;
}

static int32_t is_cancelled(void *context) {
  Call *run = context;
  if (!run->status && is_terminated()) run->status = CreateStatus(ORT_FAIL, "armnn_ep: exiting due to the terminate flag");
  if (!run->status && !exiting && replay_seconds() > run->polled + 0.5) {  // seldom, since it waits for the GIL
    run->status = IN_PYTHON(poll_signals);
    run->polled = replay_seconds();
  }
  return run->status || exiting;
}

static void *read_input(void *kernel_context, size_t place, HostTensor *tensor, void **found) {
  // By ONNX element type; negative if signed. Floats count as signed, since their bits are read.
  static const int8_t bytes[] = {0, -4, 1, -1, 2, -2, -4, -8, 0, 1, -2, -8, 4, 8};
  void *value = NULL, *status = KernelContext_GetInput(kernel_context, place, &value);
  int type = 0;
  if (!status && !value) status = CreateStatus(ORT_FAIL, "armnn_ep: an input of the partition is missing");
  if (!status) status = GetTensorElementTypeAndShapeDataReference(value, &type, &tensor->shape, &tensor->rank);
  if (!status) status = GetTensorData(value, &tensor->data);
  if (!status && lacks_memory(tensor->data, tensor->shape, tensor->rank)) status = allocation_failure();
  *found = value;
  const int width = (size_t)type < sizeof bytes ? bytes[type] : 1;
  tensor->element_bytes = abs(width);
  tensor->is_signed = width < 0;
  return status;
}

// The Plan that answers. NULL means the CPU provider, unless the run's status says why there is none.
static Binding *find_or_prepare(Stream **stream, Call *run, bool must_ask) {
  const Routing *routing = run->partition->routing;
  const bool is_due = (routing->review_at && run->polled > routing->review_at) || (routing->wake_at && routing->busy_nanoseconds > routing->wake_at);
  int32_t route = must_ask || is_due ? ASK_PYTHON : routing->routes[run->size_class];
  if (route == ON_CPU) return NULL;
  Binding *binding = NULL;
  const bool is_first = !*stream;
  int32_t error = *stream && route == ON_DEVICE && !(*stream)->is_outdated ? replay_find(*stream, run->inputs, &binding) : 0;
  if (!error && (!binding || ((*stream)->reports_poor_fit && binding->registers[binding->dispatch_score]))) {
    if ((run->status = IN_PYTHON(prepare, run->partition, stream, run->inputs, run->size_class, &route))) return NULL;
    if (is_first) wait_for_runs_at_exit();
    if ((is_cancelled(run) && run->status) || route == ON_CPU) return NULL;  // A build takes seconds.
    error = replay_find(*stream, run->inputs, &binding);
  }
  if (!binding) run->status = CreateStatus(ORT_FAIL, error ? replay_describe(error) : "armnn_ep: no Plan fits");
  return binding;
}

// Both return whether the run has ended, with an answer or with its status.

static bool try_cpu(Call *run) {
  void *failure = NULL;
  const double start = begin_run();
  const bool has_ended = run_on_cpu(run->partition->routing, run->values, run->inputs, make_output, run, &failure);
  end_run(run->partition->routing, start);
  if (!failure) {
    if (has_ended && !run->status) count_run(run->partition->routing, run->size_class, ON_CPU);
    return has_ended || run->status;
  }
  bool tries_again = false;
  if (!run->status) run->status = IN_PYTHON(after_cpu_failure, run->partition, run->inputs, &tries_again);
  if (run->status || tries_again) ReleaseStatus(failure);
  else run->status = failure;
  return run->status;
}

static bool try_device(Call *run, Stream *stream, Binding *binding) {
  const double start = begin_run();
  const char *error = exiting ? "armnn_ep: the process is exiting" : replay_run(stream, binding, run->inputs, make_output, is_cancelled, run);
  end_run(run->partition->routing, start);
  if (run->status) return true;
  if (binding->lacked_arena && !exiting) return false;
  if (!error) {
    count_run(run->partition->routing, run->size_class, ON_DEVICE);
    if (binding->reports_run) run->status = IN_PYTHON(after_run, run->partition, stream, binding);
    return true;
  }
  const bool is_bad_input = binding->report.fault && !binding->report.failed_speculations;
  run->status = is_bad_input || exiting ? CreateStatus(ORT_FAIL, error)
                                        : IN_PYTHON(after_failed_attempt, run->partition, stream, binding, run->size_class, error);
  return run->status;
}

static void *run_on(Stream **stream, Call *run) {
  for (bool must_ask = false;;) {
    Binding *binding = find_or_prepare(stream, run, must_ask);
    if (run->status || (binding ? try_device(run, *stream, binding) : try_cpu(run))) return run->status;
    must_ask = !binding;
  }
}

// A daemon thread that returned to a Python which is shutting down would abort the process. So once
// exit has begun, other threads linger here, and stay for good when Python is gone.
static void park_if_too_late(void) {
  const unsigned long exiting_thread = shim_hooks.exiting_thread;
  if (!exiting_thread || exiting_thread == python_thread_id()) return;
  do nanosleep(&(struct timespec){0, 200000000}, NULL);
  while (!shim_hooks.python_is_running());
}

static void *compute(Partition *partition, void *state, void *kernel_context) {
  park_if_too_late();
  if (!has_python()) return python_is_gone();  // Python owns the device memory.
  HostTensor inputs[partition->input_count + 1];
  void *values[partition->input_count + 1], *status = NULL;
  for (size_t i = 0; !status && i < partition->input_count; ++i) status = read_input(kernel_context, partition->places[i], &inputs[i], &values[i]);
  if (status) return status;
  Stream *stream = replay_take_stream(&partition->idle);
  const int32_t size_class = size_class_of(inputs, partition->input_count);
  status = run_on(&stream, &(Call){partition, kernel_context, NULL, inputs, values, size_class, replay_seconds()});
  if (stream) replay_return_stream(&partition->idle, stream);
  park_if_too_late();
  return status;
}

// A daemon thread may be inside the driver, which must not be torn down under it.
static void wait_for_runs(void) {
  exiting = true;
  for (int waited = 0; __atomic_load_n(&routing_active_runs, __ATOMIC_SEQ_CST) && waited < 10000; ++waited) nanosleep(&(struct timespec){0, 1000000}, NULL);
}

void wait_for_runs_at_exit(void) {
  // Handlers run last to first, and drivers register theirs as late as their first builds.
  static atomic_int registered;
  if (replay_has_started && registered++ < 8) before_exit(wait_for_runs);
}

static void *create_state(void *info, void *context, void **state) { return *state = NULL; }

static void release_state(void *info, void *state) {}

void *shim_new_compute_info(Routing *routing, size_t input_count, const int32_t *places, size_t place_count) {
  Partition *partition = malloc(sizeof *partition + place_count * sizeof *places);
  if (!partition) return NULL;
  *partition = (Partition){{API_VERSION, create_state, compute, release_state}, routing, input_count};
  memcpy(partition->places, places, place_count * sizeof *places);
  return partition;
}
