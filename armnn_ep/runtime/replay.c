#include "replay.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { LITERAL, RANK, SIZE, ELEMENT, ADD, MUL, DIV, MOD, MIN, MAX, NEGATIVE, GUARD };  // ir/plan.py

#define LAUNCHES_PER_FLUSH 24  // Mobile drivers start nothing until they are flushed.

OpenCL replay_opencl;
static pthread_mutex_t lanes_lock = PTHREAD_MUTEX_INITIALIZER;

Lane *replay_take_lane(Lane **idle) {
  pthread_mutex_lock(&lanes_lock);
  Lane *lane = *idle;
  if (lane) *idle = lane->next;
  pthread_mutex_unlock(&lanes_lock);
  return lane;
}

void replay_return_lane(Lane **idle, Lane *lane) {
  pthread_mutex_lock(&lanes_lock);
  lane->next = *idle;
  *idle = lane;
  pthread_mutex_unlock(&lanes_lock);
}

static int64_t element(const HostTensor *tensor, int64_t position) {
  int64_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  if (position >= count) return 0;
  const void *data = tensor->data;
  switch (tensor->element_bytes * (tensor->is_signed ? -1 : 1)) {
    case 1: return ((const uint8_t *)data)[position];
    case -1: return ((const int8_t *)data)[position];
    case 2: return ((const uint16_t *)data)[position];
    case -2: return ((const int16_t *)data)[position];
    case 4: return ((const uint32_t *)data)[position];
    case -4: return ((const int32_t *)data)[position];
    default: return ((const int64_t *)data)[position];
  }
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

int replay_evaluate(const Instruction *program, int32_t length, const HostTensor *inputs, int64_t *registers) {
  for (int32_t i = 0; i < length; ++i) {
    const int64_t a = program[i].a, b = program[i].b;
    switch (program[i].op) {
      case LITERAL: registers[i] = a; break;
      case RANK: registers[i] = inputs[a].rank; break;
      case SIZE: registers[i] = (size_t)b < inputs[a].rank ? inputs[a].shape[b] : 0; break;
      case ELEMENT: registers[i] = element(&inputs[a], b); break;
      case GUARD: if (!registers[a]) return 0; break;
      default: registers[i] = arithmetic(program[i].op, registers[a], registers[b]);
    }
  }
  return 1;
}

Binding *replay_find(Lane *lane, const HostTensor *inputs) {
  for (Binding *binding = lane->bindings; binding; binding = binding->next) {
    if (!replay_evaluate(binding->program, binding->program_length, inputs, binding->registers)) continue;
    for (int32_t i = 0; i < binding->block_count; ++i)
      if (i >= lane->block_count || binding->registers[binding->blocks[i]] > lane->block_bytes[i]) return NULL;
    return binding;
  }
  return NULL;
}

static int32_t set_arguments(Binding *binding) {
  const int all = !binding->arguments_set;
  binding->arguments_set = 0;
  for (Launch *launch = binding->launches; launch < binding->launches + binding->launch_count; ++launch) {
    for (int32_t i = 0; i < launch->argument_count; ++i) {
      Argument *argument = &launch->arguments[i];
      const int64_t wide = argument->memory ? 0 : binding->registers[argument->value];
      if (!all && wide == argument->current) continue;
      const int32_t narrow = (int32_t)wide;
      const void *value = argument->memory ? (void *)argument->memory : argument->bytes == 8 ? (void *)&wide : (void *)&narrow;
      const int32_t error = replay_opencl.clSetKernelArg(launch->kernel, i, argument->bytes, value);
      if (error) return error;
      argument->current = wide;
    }
  }
  binding->arguments_set = 1;
  return 0;
}

static int32_t write_inputs(Lane *lane, const Binding *binding, const HostTensor *inputs) {
  const int64_t *registers = binding->registers;
  int32_t error = 0;
  for (const Transfer *t = binding->inputs; !error && t < binding->inputs + binding->input_count; ++t)
    if (registers[t->bytes])
      error = replay_opencl.clEnqueueWriteBuffer(lane->queue, *t->memory, 0, registers[t->offset], registers[t->bytes],
                                                 inputs[t->position].data, 0, NULL, NULL);
  return error;
}

static void collect_time(Launch *launch) {
  enum { START = 0x1282, END = 0x1283 };
  uint64_t end = launch->started = 0;
  replay_opencl.clWaitForEvents(1, &launch->event);
  replay_opencl.clGetEventProfilingInfo(launch->event, START, sizeof end, &launch->started, NULL);
  replay_opencl.clGetEventProfilingInfo(launch->event, END, sizeof end, &end, NULL);
  replay_opencl.clReleaseEvent(launch->event);
  launch->nanoseconds += end - launch->started;
  launch->event = NULL;
}

static int32_t launch_kernel(Lane *lane, const Binding *binding, Launch *launch, int32_t round, int32_t *launched) {
  const size_t global = binding->registers[launch->groups] * launch->group_size;
  if (!global) return 0;
  if (launch->event) collect_time(launch);
  int32_t error = 0;
  if (launch->round_argument >= 0) error = replay_opencl.clSetKernelArg(launch->kernel, launch->round_argument, sizeof round, &round);
  if (!error) error = replay_opencl.clEnqueueNDRangeKernel(lane->queue, launch->kernel, 1, NULL, &global, &launch->group_size, 0, NULL,
                                                 lane->profiles ? &launch->event : NULL);
  if (!error && ++*launched % LAUNCHES_PER_FLUSH == 0) error = replay_opencl.clFlush(lane->queue);
  return error;
}

static int32_t launch_kernels(Lane *lane, const Binding *binding) {
  int32_t error = 0, launched = 0;
  for (Launch *first = binding->launches; first < binding->launches + binding->launch_count;) {
    const int32_t span = first->span ? first->span : 1;
    const int64_t times = first->span ? binding->registers[first->times] : 1;
    for (int32_t round = 0; !error && round < times; ++round)
      for (int32_t i = 0; !error && i < span; ++i) error = launch_kernel(lane, binding, first + i, round, &launched);
    first += span;
  }
  return error;
}

static int32_t read_output(Lane *lane, const int64_t *registers, const Transfer *t, MakeOutput make_output, void *context) {
  int64_t shape[t->rank + 1];
  for (int32_t axis = 0; axis < t->rank; ++axis) shape[axis] = registers[t->shape[axis]];
  size_t bytes = registers[t->bytes], rows = 1, pitch = 0;
  if (t->length) {
    int32_t length;
    const int32_t error = replay_opencl.clEnqueueReadBuffer(lane->queue, *t->length->memory, 1, registers[t->length->offset], sizeof length, &length, 0, NULL, NULL);
    if (error) return error;
    if (length < 0 || length > shape[t->trimmed_axis]) length = 0;  // only after a fault, which is reported
    for (int32_t axis = 0; axis < t->trimmed_axis; ++axis) rows *= shape[axis];
    pitch = bytes ? bytes / rows : 0;
    bytes = bytes ? pitch / shape[t->trimmed_axis] * length : 0;
    shape[t->trimmed_axis] = length;
  }
  void *host = make_output(context, t->position, shape, t->rank);
  if (!bytes || !host) return 0;
  const size_t origin[3] = {registers[t->offset]}, host_origin[3] = {0}, region[3] = {bytes, rows, 1};
  if (rows == 1) return replay_opencl.clEnqueueReadBuffer(lane->queue, *t->memory, 0, origin[0], bytes, host, 0, NULL, NULL);
  return replay_opencl.clEnqueueReadBufferRect(lane->queue, *t->memory, 0, origin, host_origin, region, pitch, 0, 0, 0, host, 0, NULL, NULL);
}

static const char *describe(int32_t error) {
  static _Thread_local char message[96];
  const int is_memory = error >= -6 && error <= -4;
  snprintf(message, sizeof message, "%s (OpenCL error %d)",
           is_memory ? "the device is out of memory or resources" : "the device failed to run a kernel", error);
  return message;
}

const char *replay_run(Lane *lane, Binding *binding, const HostTensor *inputs, MakeOutput make_output, void *context) {
  static const int32_t no_fault = 0;
  int32_t fault = 0, error = set_arguments(binding);
  if (!error) error = write_inputs(lane, binding, inputs);
  if (!error) error = launch_kernels(lane, binding);
  for (int32_t i = 0; !error && i < binding->output_count; ++i)
    error = read_output(lane, binding->registers, &binding->outputs[i], make_output, context);
  if (!error && binding->fault_count)
    error = replay_opencl.clEnqueueReadBuffer(lane->queue, lane->error_word, 0, 0, sizeof fault, &fault, 0, NULL, NULL);
  // Even after an error: the queue may still hold pointers into the caller's memory.
  const int32_t finished = replay_opencl.clFinish(lane->queue);
  if (!error) error = finished;
  for (int32_t i = 0; i < binding->launch_count; ++i)
    if (binding->launches[i].event) collect_time(&binding->launches[i]);
  ++binding->runs;
  if (error || fault)
    replay_opencl.clEnqueueWriteBuffer(lane->queue, lane->error_word, 1, 0, sizeof no_fault, &no_fault, 0, NULL, NULL);
  if (error) return describe(error);
  return fault > 0 && fault <= binding->fault_count ? binding->faults[fault - 1] : NULL;
}
