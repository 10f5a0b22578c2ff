#include "replay.h"

#include <time.h>

#define CL replay_opencl
enum { CL_PROFILING_COMMAND_START = 0x1282, CL_PROFILING_COMMAND_END };
enum { LAUNCHES_PER_FLUSH = 24 };  // Mobile drivers start nothing until they are flushed.
// A long run waits for the device now and then, which bounds the queue and lets it be cancelled.
// A launch that would take longer than that goes in chunks, since Linux may kill it after 0.5 s.
#define SECONDS_PER_WAIT 0.1
#define MIN_WORK_PER_WAIT 1e10  // operations
enum { OPERATIONS_PER_BYTE = 16, LAUNCHES_PER_WAIT = 4096 };
enum { CANCELLED = 1, KILLED, CL_OUT_OF_RESOURCES = -5, CL_INVALID_WORK_GROUP_SIZE = -54 };

OpenCL replay_opencl;
static pthread_mutex_t streams_lock = PTHREAD_MUTEX_INITIALIZER;

Stream *replay_take_stream(Stream **idle) {
  pthread_mutex_lock(&streams_lock);
  Stream *stream = *idle;
  if (stream) *idle = stream->next;
  pthread_mutex_unlock(&streams_lock);
  return stream;
}

void replay_return_stream(Stream **idle, Stream *stream) {
  pthread_mutex_lock(&streams_lock);
  stream->next = *idle;
  *idle = stream;
  pthread_mutex_unlock(&streams_lock);
}

int32_t replay_find(Stream *stream, const HostTensor *inputs, Binding **found) {
  Binding *best = *found = NULL;
  for (Binding *binding = stream->bindings; binding; binding = binding->next) {
    const int holds = replay_evaluate(stream, binding->program, binding->program_length, inputs, binding->registers);
    if (holds < 0) return holds;
    if (holds && (!best || binding->registers[binding->dispatch_score] < best->registers[best->dispatch_score])) best = binding;
    if (best && !best->registers[best->dispatch_score]) break;
  }
  int64_t needed = 0;
  for (int32_t i = 0; best && i < best->arena_count; ++i) {
    if (!best->needs_arena[i]) continue;
    if (best->registers[best->arenas[i]] > stream->arena_bytes[i]) return 0;
    needed += best->registers[best->arenas[i]];
  }
  stream->lean_runs = needed < stream->lean_bytes ? stream->lean_runs + 1 : 0;
  if (stream->lean_runs <= MAX_LEAN_RUNS) *found = best;
  return 0;
}

// Launches

static int32_t set_argument(const Binding *binding, void *kernel, int32_t index, Argument *argument, bool is_unset) {
  const Port *port = argument->port;
  if (argument->memory) return is_unset || port ? CL.clSetKernelArg(kernel, index, argument->bytes, argument->memory) : 0;
  const int64_t wide = port ? port->offset / port->element_bytes : binding->registers[argument->value];
  const int32_t narrow = (int32_t)wide;
  if (!is_unset && wide == argument->current) return 0;
  argument->current = wide;
  return CL.clSetKernelArg(kernel, index, argument->bytes, argument->bytes == 8 ? (const void *)&wide : &narrow);
}

static void collect_time(Launch *launch) {
  uint64_t end = launch->started = 0;
  CL.clWaitForEvents(1, &launch->event);
  CL.clGetEventProfilingInfo(launch->event, CL_PROFILING_COMMAND_START, sizeof end, &launch->started, NULL);
  CL.clGetEventProfilingInfo(launch->event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
  CL.clReleaseEvent(launch->event);
  launch->nanoseconds += end - launch->started;
  launch->event = NULL;
}

static int32_t launch_groups(Stream *stream, Launch *launch, int32_t round, int64_t first, int64_t count) {
  const size_t offset = first * launch->group_size, global = count * launch->group_size;
  if (launch->event) collect_time(launch);
  int32_t error = launch->round_argument < 0 ? 0 : CL.clSetKernelArg(launch->kernel, launch->round_argument, sizeof round, &round);
  void *event, **wanted = stream->profiles ? &event : queue_event(&stream->queue, &event);
  if (!error) error = CL.clEnqueueNDRangeKernel(stream->queue.handle, launch->kernel, 1, first ? &offset : NULL, &global, &launch->group_size, 0, 0, wanted);
  if (error) return error;
  stream->launched_items += global;
  if (stream->profiles) CL.clRetainEvent(launch->event = event);
  return queue_keep(&stream->queue, event);
}

static double monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

double (*replay_seconds)(void) = monotonic_seconds;
int32_t replay_has_started;

static int32_t await_kernels(Stream *stream) {
  const int32_t error = queue_finish(&stream->queue);
  if (stream->runs_alone) ticket_unlock();
  return error;
}

// The launches since a run last waited for the device.
typedef struct {
  Stream *stream;
  Binding *binding;
  IsCancelled is_cancelled;
  void *context;
  int64_t launched;
  double work, started;
} Batch;

static void start_batch(Batch *batch) {
  if (batch->stream->runs_alone) ticket_lock();
  batch->launched = batch->work = 0, batch->started = replay_seconds();
}

// Sets `budget`, if given, to the work for a wait. It rises slowly: what comes next may do less in a second.
static int32_t next_batch(Batch *batch, double *budget) {
  int32_t error = await_kernels(batch->stream);
  const double growth = SECONDS_PER_WAIT / (replay_seconds() - batch->started);
  if (budget && !error) *budget = batch->work * (growth < 4 ? growth : 4);
  if (!error && batch->is_cancelled && batch->is_cancelled(batch->context)) error = CANCELLED;
  start_batch(batch);
  return error;
}

static bool is_full(const Batch *batch) {
  return (batch->work > MIN_WORK_PER_WAIT && batch->work > batch->stream->work_per_wait) || batch->launched == LAUNCHES_PER_WAIT;
}

// The next of equal chunks. None leaves the device partly idle, which would make it no shorter.
static int64_t groups_in_chunk(const Stream *stream, const Launch *launch, int64_t groups, double work) {
  if (work <= launch->work_per_chunk) return groups;
  const int64_t most = groups / (1 + (stream->busy_items - 1) / launch->group_size);
  const double wanted = 1 + work / launch->work_per_chunk;
  return most < 2 ? groups : groups / (wanted < most ? (int64_t)wanted : most);
}

// Each chunk is timed by itself, so a launch that proves short enough goes whole from then on.
static int32_t add_launch(Batch *batch, Launch *launch, int32_t round) {
  if (launch->unless_in_place && launch->unless_in_place->is_updated) return 0;
  Stream *stream = batch->stream;
  const int64_t *registers = batch->binding->registers, groups = registers[launch->groups];
  const double work = registers[launch->operations] + (double)OPERATIONS_PER_BYTE * registers[launch->bytes];
  const bool is_split = groups_in_chunk(stream, launch, groups, work) < groups;
  int32_t error = is_full(batch) ? next_batch(batch, &stream->work_per_wait) : is_split ? next_batch(batch, NULL) : 0;
  for (int64_t done = 0, count; !error && done < groups; done += count) {
    count = is_split ? groups_in_chunk(stream, launch, groups - done, work * (groups - done) / groups) : groups;
    error = launch_groups(stream, launch, round, done, count);
    if (error == CL_OUT_OF_RESOURCES || error == CL_INVALID_WORK_GROUP_SIZE) batch->binding->refused = 1 + (launch - batch->binding->launches);
    batch->work += work * count / groups;
    if (!error && is_split) error = next_batch(batch, &launch->work_per_chunk);
  }
  return !error && ++batch->launched % LAUNCHES_PER_FLUSH == 0 ? CL.clFlush(stream->queue.handle) : error;
}

static int32_t launch_kernels(Stream *stream, Binding *binding, IsCancelled is_cancelled, void *context) {
  const Launch *end = binding->launches + binding->launch_count;
  int32_t error = 0;
  for (Launch *launch = binding->launches; launch < end; ++launch)
    for (int32_t i = 0; !error && i < launch->argument_count; ++i)
      error = set_argument(binding, launch->kernel, i, &launch->arguments[i], !binding->arguments_set);
  binding->arguments_set = !error;

  Batch batch = {stream, binding, is_cancelled, context};
  start_batch(&batch);
  for (Launch *first = binding->launches; first < end; first += first->span ? first->span : 1) {
    const int64_t span = first->span ? first->span : 1, times = first->span ? binding->registers[first->times] : 1;
    for (int64_t i = 0; !error && i < span * times; ++i) error = add_launch(&batch, first + i % span, i / span);
  }
  const int32_t late_error = stream->runs_alone ? await_kernels(stream) : 0;
  return error ? error : late_error;
}

const char *replay_describe(int32_t error) {
  if (error == KILLED) return "armnn_ep: the system killed a kernel before its end, as Linux does to a GPU job that takes too long";
  static _Thread_local char message[96];
  const bool is_memory = error >= -6 && error <= -4;
  snprintf(message, sizeof message, "armnn_ep: %s (OpenCL error %d)",
           is_memory ? "the device is out of memory or resources" : "the device failed to run a kernel or a copy", error);
  return message;
}

const char *replay_run(Stream *stream, Binding *binding, const HostTensor *inputs, MakeOutput make_output, IsCancelled is_cancelled, void *context) {
  static const int32_t zero = 0;
  const Report *report = &binding->report;
  binding->refused = 0, binding->report = (Report){0};
  int32_t error = transfer_in(stream, binding, inputs, make_output, context);
  if (binding->lacked_arena) return transfer_finish(binding), "armnn_ep: the run needs more memory";
  if (!error) error = launch_kernels(stream, binding, is_cancelled, context);
  if (!error) error = transfer_out(stream, binding, make_output, context);
  if (!error && stream->counts_items && binding->reads_report && report->finished != stream->launched_items) error = KILLED;
  if (error || report->fault || report->failed_speculations) {
    stream->launched_items = 0;
    CL.clEnqueueFillBuffer(stream->queue.handle, stream->error_word, &zero, sizeof zero, 0, stream->error_word_bytes, 0, 0, 0);
    queue_finish(&stream->queue);  // The queue may still hold pointers into the caller's memory.
  }
  transfer_finish(binding);
  for (int32_t i = 0; i < binding->launch_count; ++i)
    if (binding->launches[i].event) collect_time(&binding->launches[i]);
  ++binding->runs;
  if (error) return binding->report = (Report){0}, replay_describe(error);
  if (report->failed_speculations) return "armnn_ep: a kernel's speculation did not hold";
  return report->fault > 0 && report->fault <= binding->fault_count ? binding->faults[report->fault - 1] : NULL;
}
