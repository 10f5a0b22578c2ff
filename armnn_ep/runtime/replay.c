#include "replay.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#define CL replay_opencl
enum { LITERAL, RANK, SIZE, ELEMENT, ADD, MUL, DIV, MOD, MIN, MAX, NEGATIVE, GUARD };  // ir/plan.py
enum { CL_PROFILING_COMMAND_START = 0x1282, CL_PROFILING_COMMAND_END };
enum { LAUNCHES_PER_FLUSH = 24 };  // Mobile drivers start nothing until they are flushed.
// A long run waits for the device now and then, which bounds the queue and lets it be cancelled.
#define SECONDS_PER_WAIT 0.1
#define LEAST_WORK_PER_WAIT 1e10  // operations
enum { OPERATIONS_PER_BYTE = 16, LAUNCHES_PER_WAIT = 4096 };
enum { CANCELLED = 1, CL_OUT_OF_RESOURCES = -5, CL_INVALID_WORK_GROUP_SIZE = -54 };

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

// The integer program

int32_t replay_element(Stream *stream, const HostTensor *tensor, int64_t position, int64_t *element) {
  int64_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  if (position >= count) return *element = 0;
  uint64_t bits = 0;  // Its low bytes come first on every supported processor.
  const int32_t error = transfer_copy(stream->queue.handle, &bits, (const char *)tensor->data + position * tensor->element_bytes, tensor->element_bytes);
  const int spare = 64 - 8 * tensor->element_bytes;
  *element = tensor->is_signed ? (int64_t)(bits << spare) >> spare : (int64_t)bits;
  return error;
}

// Overflow saturates, so an absurd size fails its guard instead of wrapping around to a small one.
static int64_t arithmetic(int64_t op, int64_t a, int64_t b) {
  int64_t result;
  switch (op) {
    case ADD: return __builtin_add_overflow(a, b, &result) ? (a < 0 ? INT64_MIN : INT64_MAX) : result;
    case MUL: return __builtin_mul_overflow(a, b, &result) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : result;
    case DIV: return b <= 0 ? 0 : a / b - (a % b < 0);
    case MOD: return b <= 0 ? 0 : a % b + (a % b < 0 ? b : 0);
    case MIN: return a < b ? a : b;
    case MAX: return a > b ? a : b;
    default: return a < 0;
  }
}

int replay_evaluate(Stream *stream, const Instruction *program, int32_t length, const HostTensor *inputs, int64_t *registers) {
  for (int32_t i = 0, error; i < length; ++i) {
    const int64_t a = program[i].a, b = program[i].b;
    switch (program[i].op) {
      case LITERAL: registers[i] = a; break;
      case RANK: registers[i] = inputs[a].rank; break;
      case SIZE: registers[i] = (size_t)b < inputs[a].rank ? inputs[a].shape[b] : 0; break;
      case ELEMENT: if ((error = replay_element(stream, &inputs[a], b, &registers[i]))) return error; break;
      case GUARD: if (!registers[a]) return 0; break;
      default: registers[i] = arithmetic(program[i].op, registers[a], registers[b]);
    }
  }
  return 1;
}

int32_t replay_find(Stream *stream, const HostTensor *inputs, Binding **found) {
  *found = NULL;
  for (Binding *binding = stream->bindings; binding; binding = binding->next) {
    const int holds = replay_evaluate(stream, binding->program, binding->program_length, inputs, binding->registers);
    if (holds < 0) return holds;
    if (!holds) continue;
    for (int32_t i = 0; i < binding->arena_count; ++i)
      if (binding->registers[binding->arenas[i]] > stream->arena_bytes[i]) return 0;
    *found = binding;
    break;
  }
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

static int32_t launch_kernel(Stream *stream, const Binding *binding, Launch *launch, int32_t round) {
  const size_t global = binding->registers[launch->groups] * launch->group_size;
  if (!global) return 0;
  if (launch->event) collect_time(launch);
  int32_t error = launch->round_argument < 0 ? 0 : CL.clSetKernelArg(launch->kernel, launch->round_argument, sizeof round, &round);
  void *event, **wanted = stream->profiles ? &event : queue_event(&stream->queue, &event);
  if (!error) error = CL.clEnqueueNDRangeKernel(stream->queue.handle, launch->kernel, 1, NULL, &global, &launch->group_size, 0, 0, wanted);
  if (error) return error;
  if (stream->profiles) CL.clRetainEvent(launch->event = event);
  return queue_keep(&stream->queue, event);
}

double replay_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static int32_t await_kernels(Stream *stream) {
  const int32_t error = queue_finish(&stream->queue);
  if (stream->runs_alone) ticket_unlock();
  return error;
}

// Follows the device's pace, but slowly upwards: the kernels to come may do less in a second.
static void adapt_waits(Stream *stream, double work, double seconds) {
  const double growth = SECONDS_PER_WAIT / seconds;
  stream->work_per_wait = work * (growth < 4 ? growth : 4);
}

static int32_t launch_kernels(Stream *stream, Binding *binding, IsCancelled is_cancelled, void *context) {
  const Launch *end = binding->launches + binding->launch_count;
  int32_t error = 0;
  for (Launch *launch = binding->launches; launch < end; ++launch)
    for (int32_t i = 0; !error && i < launch->argument_count; ++i)
      error = set_argument(binding, launch->kernel, i, &launch->arguments[i], !binding->arguments_set);
  binding->arguments_set = !error;

  int64_t launched = 0;
  double work = 0, started = replay_seconds();
  if (stream->runs_alone) ticket_lock();
  for (Launch *first = binding->launches; first < end; first += first->span ? first->span : 1) {
    const int64_t span = first->span ? first->span : 1, times = first->span ? binding->registers[first->times] : 1;
    for (int64_t i = 0; !error && i < span * times; ++i) {
      Launch *launch = first + i % span;
      if ((work > LEAST_WORK_PER_WAIT && work > stream->work_per_wait) || launched == LAUNCHES_PER_WAIT) {
        if ((error = await_kernels(stream))) return error;
        adapt_waits(stream, work, replay_seconds() - started);
        if (is_cancelled && is_cancelled(context)) return CANCELLED;
        if (stream->runs_alone) ticket_lock();
        launched = work = 0, started = replay_seconds();
      }
      error = launch_kernel(stream, binding, launch, i / span);
      if (error == CL_OUT_OF_RESOURCES || error == CL_INVALID_WORK_GROUP_SIZE) binding->refused = 1 + (launch - binding->launches);
      if (!error && ++launched % LAUNCHES_PER_FLUSH == 0) error = CL.clFlush(stream->queue.handle);
      work += binding->registers[launch->operations] + (double)OPERATIONS_PER_BYTE * binding->registers[launch->bytes];
    }
  }
  const int32_t late_error = stream->runs_alone ? await_kernels(stream) : 0;
  return error ? error : late_error;
}

const char *replay_describe(int32_t error) {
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
  if (!error) error = launch_kernels(stream, binding, is_cancelled, context);
  if (!error) error = transfer_out(stream, binding, make_output, context);
  if (error || report->fault || report->refuted) {
    CL.clEnqueueFillBuffer(stream->queue.handle, stream->error_word, &zero, sizeof zero, 0, stream->error_word_bytes, 0, 0, 0);
    queue_finish(&stream->queue);  // The queue may still hold pointers into the caller's memory.
  }
  transfer_finish(binding);
  for (int32_t i = 0; i < binding->launch_count; ++i)
    if (binding->launches[i].event) collect_time(&binding->launches[i]);
  ++binding->runs;
  if (error) return binding->report = (Report){0}, replay_describe(error);
  if (report->refuted) return "armnn_ep: a kernel's assumption did not hold";
  return report->fault > 0 && report->fault <= binding->fault_count ? binding->faults[report->fault - 1] : NULL;
}
