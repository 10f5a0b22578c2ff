// Gets inputs to the kernels and outputs to the caller: in place if possible, else by the fastest copy.

#include "replay.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define CL replay_opencl
enum { CL_MAP_READ = 1, CL_MEM_READ_WRITE = 1, CL_MEM_READ_ONLY = 4, CL_MEM_USE_HOST_PTR = 8 };
enum { MIN_CHUNK = 1 << 18, MAX_CHUNK = 1 << 20, LARGE = 1 << 20 };  // bytes

void *replay_device_buffers[DEVICE_SLOTS], *replay_device_queues[DEVICE_SLOTS];
uint64_t replay_bytes_copied[2];

typedef struct {
  void *memory;  // NULL for the host's
  size_t offset;
} Place;

// NULL for an address of the host's.
static void *in_slot(void **table, const void *address) {
  const uint64_t bits = (uintptr_t)address;
  return bits >> TAG_SHIFT == DEVICE_TAG ? table[bits >> SLOT_SHIFT & (DEVICE_SLOTS - 1)] : NULL;
}

static Place place_of(const void *address) {
  void *memory = in_slot(replay_device_buffers, address);
  return (Place){memory, memory ? (uintptr_t)address & ((1ull << SLOT_SHIFT) - 1) : 0};
}

static int32_t copy(Queue *queue, Place to, void *target, Place from, const void *source, size_t bytes) {
  if (!bytes) return 0;
  if (!to.memory && !from.memory) return memmove(target, source, bytes), 0;
  if (!to.memory || !from.memory) __atomic_fetch_add(&replay_bytes_copied[!to.memory], bytes, __ATOMIC_RELAXED);
  void *event, **wanted = queue_event(queue, &event);
  const int32_t error = !from.memory ? CL.clEnqueueWriteBuffer(queue->handle, to.memory, 0, to.offset, bytes, source, 0, 0, wanted)
                        : !to.memory ? CL.clEnqueueReadBuffer(queue->handle, from.memory, 0, from.offset, bytes, target, 0, 0, wanted)
                        : CL.clEnqueueCopyBuffer(queue->handle, from.memory, to.memory, from.offset, to.offset, bytes, 0, 0, wanted);
  return error ? error : queue_keep(queue, event);
}

int32_t transfer_copy(void *handle, void *target, const void *source, size_t bytes) {
  Queue queue = {handle, .checks_events = true};
  const int32_t error = copy(&queue, place_of(target), target, place_of(source), source, bytes);
  return queue.event_count ? queue_finish(&queue) : error;
}

const char *transfer_tensor(void *target, const void *source, size_t bytes) {
  void *to = in_slot(replay_device_queues, target), *from = in_slot(replay_device_queues, source);
  if (bytes && to && from && to != from) return "armnn_ep: a copy must have one end on the host, or both on one device";
  const int32_t error = transfer_copy(to ? to : from, target, source, bytes);
  return error ? replay_describe(error) : NULL;
}

// Waits for all that is queued. Not a tensor, so it does not count as bytes copied.
static int32_t read_now(Queue *queue, void *target, Place from, size_t bytes) {
  void *event;
  int32_t error = CL.clEnqueueReadBuffer(queue->handle, from.memory, 0, from.offset, bytes, target, 0, 0, queue_event(queue, &event));
  if (!error) error = queue_keep(queue, event);
  const int32_t late_error = queue_finish(queue);
  return error ? error : late_error;
}

// Pinned memory. One core copies at a fraction of the bus's speed, so large copies take several.

typedef struct {
  char *target;
  const char *source;
  size_t bytes;
  Queue *queue;  // If set, each chunk goes on to this place as soon as it is pinned.
  Place onward;
  size_t taken;
  int32_t error;
} Staging;

// The device fetches a line that waits in a core's cache at less than half speed, on some processors.
static void copy_past_caches(char *aligned_target, const char *source, size_t bytes) {
  size_t at = 0;
#ifdef __SSE2__
  for (; at + 16 <= bytes; at += 16) _mm_stream_si128((void *)(aligned_target + at), _mm_loadu_si128((const void *)(source + at)));
  _mm_sfence();
#endif
  memcpy(aligned_target + at, source + at, bytes - at);
}

static void stage_chunks(void *staging) {
  Staging *s = staging;
  size_t chunk = MAX_CHUNK;  // Smaller ones cost more commands, but give each thread a share.
  while (s->bytes >= LARGE && chunk > MIN_CHUNK && 6 * chunk > s->bytes) chunk /= 2;
  for (size_t at; (at = __atomic_fetch_add(&s->taken, chunk, __ATOMIC_RELAXED)) < s->bytes;) {
    const size_t bytes = s->bytes - at < chunk ? s->bytes - at : chunk;
    if (s->queue && s->bytes >= LARGE) copy_past_caches(s->target + at, s->source + at, bytes);
    else memcpy(s->target + at, s->source + at, bytes);
    if (!s->queue) continue;
    int32_t error = copy(s->queue, (Place){s->onward.memory, s->onward.offset + at}, NULL, (Place){0}, s->target + at, bytes);
    if (!error && s->bytes > chunk) error = CL.clFlush(s->queue->handle);
    if (error) __atomic_store_n(&s->error, error, __ATOMIC_RELAXED);
  }
}

static int32_t stage(Staging staging) {
  if (staging.bytes >= LARGE) pool_run(stage_chunks, &staging);
  else stage_chunks(&staging);
  return staging.error;
}

static void *take_pinned(Stream *stream, size_t bytes) {
  bytes = (bytes + 255) / 256 * 256;
  if (!bytes || bytes > stream->pinned_bytes - stream->pinned_used) return NULL;
  stream->pinned_used += bytes;
  return stream->pinned + stream->pinned_used - bytes;
}

// Ports

static bool use_in_place(Stream *stream, Port *port, const void *address, size_t bytes, uint64_t access) {
  const size_t alignment = port->element_bytes == 8 ? 128 : 64;  // that of the widest vector
  if (!bytes || (uintptr_t)address % alignment) return false;
  Place place = place_of(address);
  if (!place.memory && stream->wraps_host_memory)
    place.memory = port->wrapper = CL.clCreateBuffer(stream->context, access | CL_MEM_USE_HOST_PTR, bytes, (void *)address, NULL);
  if (place.memory) port->memory = place.memory, port->offset = place.offset;
  return place.memory;
}

// A caller may bind one tensor twice, as both the past and the present of a cache for one.
static bool overlaps(const Binding *binding, const Transfer *others, int32_t count, const char *data, size_t bytes) {
  for (const Transfer *t = others; t < others + count; ++t)
    if (data < (char *)t->data + binding->registers[t->port->bytes] && (char *)t->data < data + bytes) return true;
  return false;
}

static void *make(const Binding *binding, const Transfer *t, int64_t length, MakeOutput make_output, void *context) {
  int64_t shape[t->rank + 1];
  for (int32_t axis = 0; axis < t->rank; ++axis) shape[axis] = binding->registers[t->shape[axis]];
  if (t->length) shape[t->trimmed_axis] = length;
  return make_output(context, t->position, shape, t->rank);
}

// The input that an output is to update in place: one with the same memory, which nothing else has.
static const Transfer *shared_base(const Binding *binding, const Transfer *output) {
  const size_t bytes = binding->registers[output->port->bytes];
  const Transfer *base = NULL;
  if (output->base < 0 || !output->data) return NULL;
  for (const Transfer *t = binding->inputs; t < binding->inputs + binding->input_count; ++t)
    if (t->position == output->base && t->data == output->data) base = t;
    else if (overlaps(binding, t, 1, output->data, bytes)) return NULL;
  for (const Transfer *t = binding->outputs; t < binding->outputs + binding->output_count; ++t)
    if (t != output && overlaps(binding, t, 1, output->data, bytes)) return NULL;
  return base;
}

// An updated output is so many runs along its axis, of which only the start is live. In bytes.
typedef struct {
  const Transfer *transfer;
  bool to_host;
  size_t runs, pitch, live, taken;
} LivePart;

static LivePart live_part(const Binding *binding, const Transfer *t, bool to_host) {
  const int64_t *registers = binding->registers;
  size_t runs = 1;
  for (int32_t axis = 0; axis < t->live_axis; ++axis) runs *= registers[t->shape[axis]];
  const size_t pitch = registers[t->port->bytes] / runs;
  return (LivePart){t, to_host, runs, pitch, pitch / registers[t->shape[t->live_axis]] * registers[t->live]};
}

static void stage_runs(void *live_part) {
  LivePart *part = live_part;
  for (size_t run; (run = __atomic_fetch_add(&part->taken, 1, __ATOMIC_RELAXED)) < part->runs;) {
    char *callers = (char *)part->transfer->data + run * part->pitch, *pinned = (char *)part->transfer->staged + run * part->live;
    memcpy(part->to_host ? callers : pinned, part->to_host ? pinned : callers, part->live);
  }
}

// Between the caller's memory and pinned memory, where the runs lie without gaps.
static void stage_live_part(LivePart part) {
  if (part.runs * part.live >= LARGE) pool_run(stage_runs, &part);
  else stage_runs(&part);
}

// Between its home and the host.
static int32_t copy_live_part(Queue *queue, LivePart part) {
  if (!part.live) return 0;
  const Transfer *t = part.transfer;
  const size_t origin[3] = {t->port->offset}, host_origin[3] = {0}, region[3] = {part.live, part.runs, 1};
  __atomic_fetch_add(&replay_bytes_copied[part.to_host], part.live * part.runs, __ATOMIC_RELAXED);
  void *event;
  const CopyRows copy_rows = part.to_host ? CL.clEnqueueReadBufferRect : CL.clEnqueueWriteBufferRect;
  const int32_t error = copy_rows(queue->handle, t->port->memory, 0, origin, host_origin, region, part.pitch, 0, t->staged ? part.live : part.pitch, 0,
                                  t->staged ? t->staged : t->data, 0, 0, queue_event(queue, &event));
  return error ? error : queue_keep(queue, event);
}

static bool is_at_home(const Port *port) { return port->memory == *port->home; }

// Decides where each port lies in this run.
static void place_ports(Stream *stream, Binding *binding) {
  const int64_t *registers = binding->registers;
  for (Port *port = binding->ports; port < binding->ports + binding->port_count; ++port)
    port->memory = *port->home, port->offset = registers[port->home_offset], port->is_updated = false;
  for (int32_t i = 0; i < binding->output_count; ++i) {
    const Transfer *t = &binding->outputs[i], *base = shared_base(binding, t);
    const size_t bytes = registers[t->port->bytes];
    if (base || (t->is_direct && t->data && !overlaps(binding, binding->inputs, binding->input_count, t->data, bytes) &&
                 !overlaps(binding, binding->outputs, i, t->data, bytes)))
      use_in_place(stream, t->port, t->data, bytes, CL_MEM_READ_WRITE);
    if (base && bytes && !(is_at_home(t->port) && place_of(t->data).memory)) t->port->is_updated = base->port->is_updated = true;
  }
  for (int32_t i = 0; i < binding->input_count; ++i) {
    const Transfer *t = &binding->inputs[i];
    const size_t bytes = registers[t->port->bytes];
    if (t->port->is_updated) t->port->memory = stream->error_word;  // No launch reads it, but a kernel takes it.
    else if (!overlaps(binding, binding->inputs, i, t->data, bytes)) use_in_place(stream, t->port, t->data, bytes, CL_MEM_READ_ONLY);
  }
  binding->lacked_arena = false;
  for (const Port *port = binding->ports; port < binding->ports + binding->port_count; ++port)
    if (port->arena >= 0 && is_at_home(port) && !binding->needs_arena[port->arena])
      binding->needs_arena[port->arena] = binding->lacked_arena = true;
}

int32_t transfer_in(Stream *stream, Binding *binding, const HostTensor *inputs, MakeOutput make_output, void *context) {
  Transfer *const inputs_end = binding->inputs + binding->input_count, *const outputs_end = binding->outputs + binding->output_count;
  for (Transfer *t = binding->inputs; t < inputs_end; ++t) t->data = (void *)inputs[t->position].data;
  for (Transfer *t = binding->outputs; t < outputs_end; ++t) t->staged = NULL, t->data = t->length ? NULL : make(binding, t, 0, make_output, context);
  place_ports(stream, binding);
  if (binding->lacked_arena) return 0;

  int32_t error = 0;
  stream->pinned_used = 0;
  for (const Transfer *t = binding->inputs; !error && t < inputs_end; ++t) {
    if (!is_at_home(t->port)) continue;
    const size_t bytes = binding->registers[t->port->bytes];
    const Place home = {t->port->memory, t->port->offset}, from = place_of(t->data);
    char *pinned = from.memory ? NULL : take_pinned(stream, bytes);
    error = pinned ? stage((Staging){pinned, t->data, bytes, &stream->queue, home}) : copy(&stream->queue, home, NULL, from, t->data, bytes);
  }
  for (Transfer *t = binding->outputs; !error && t < outputs_end; ++t) {
    if (!t->port->is_updated || !is_at_home(t->port)) continue;
    const LivePart part = live_part(binding, t, false);
    if ((t->staged = take_pinned(stream, part.runs * part.live))) stage_live_part(part);
    error = copy_live_part(&stream->queue, part);
  }
  return error;
}

static int32_t read_trimmed(Stream *stream, const Binding *binding, Transfer *t, MakeOutput make_output, void *context) {
  const int64_t *registers = binding->registers;
  const int64_t most = registers[t->shape[t->trimmed_axis]];
  int32_t length = 0;
  int32_t error = read_now(&stream->queue, &length, (Place){t->length->memory, t->length->offset}, sizeof length);
  if (error) return error;
  if (length < 0 || length > most) length = 0;  // only after a fault, which is reported
  char *target = make(binding, t, length, make_output, context);
  size_t rows = 1, bytes = registers[t->port->bytes];
  for (int32_t axis = 0; axis < t->trimmed_axis; ++axis) rows *= registers[t->shape[axis]];
  for (size_t row = 0; target && bytes && !error && row < rows; ++row) {
    const size_t pitch = bytes / rows, kept = pitch / most * length;
    const Place from = {t->port->memory, t->port->offset + row * pitch};
    error = copy(&stream->queue, place_of(target + row * kept), target + row * kept, from, NULL, kept);
  }
  return error;
}

// Mapping is what makes the host see a result that was written in place.
static int32_t map_and_unmap(Queue *queue, void *memory, size_t bytes) {
  int32_t error;
  void *event, *mapped = CL.clEnqueueMapBuffer(queue->handle, memory, 0, CL_MAP_READ, 0, bytes, 0, 0, queue_event(queue, &event), &error);
  if (!error) error = queue_keep(queue, event);
  return error ? error : CL.clEnqueueUnmapMemObject(queue->handle, memory, mapped, 0, 0, 0);
}

static int32_t finish_and_read_report(Stream *stream, Binding *binding) {
  if (!binding->reads_report) return queue_finish(&stream->queue);
  Report *pinned = take_pinned(stream, sizeof *pinned);
  const int32_t error = read_now(&stream->queue, pinned ? pinned : &binding->report, (Place){stream->error_word}, sizeof *pinned);
  if (pinned) binding->report = *pinned;
  return error;
}

// Whether the run could not be repeated afterwards: an input would be overwritten, or a shape be final.
static bool delivery_is_final(const Binding *binding) {
  for (const Transfer *t = binding->outputs; t < binding->outputs + binding->output_count; ++t) {
    if (t->port->is_updated) continue;  // An update can be done again.
    if (t->length || overlaps(binding, binding->inputs, binding->input_count, t->data, binding->registers[t->port->bytes])) return true;
  }
  return false;
}

int32_t transfer_out(Stream *stream, Binding *binding, MakeOutput make_output, void *context) {
  const bool reads_first = binding->reads_report && delivery_is_final(binding);
  int32_t error = reads_first ? finish_and_read_report(stream, binding) : 0;
  if (binding->report.failed_speculations) return error;
  for (Transfer *t = binding->outputs; !error && t < binding->outputs + binding->output_count; ++t) {
    const size_t bytes = binding->registers[t->port->bytes];
    const Place from = {t->port->memory, t->port->offset}, to = place_of(t->data);
    if (t->length) {
      error = read_trimmed(stream, binding, t, make_output, context);
    } else if (t->is_direct && t->port->wrapper) {
      error = map_and_unmap(&stream->queue, from.memory, bytes);
    } else if (t->port->is_updated) {
      if (is_at_home(t->port)) error = copy_live_part(&stream->queue, live_part(binding, t, true));
    } else if (t->data && (to.memory != from.memory || to.offset != from.offset)) {
      t->staged = to.memory ? NULL : take_pinned(stream, bytes);
      // Threads take about as long to wake as this output takes to arrive.
      if (t->staged && bytes >= LARGE && !(error = queue_finish(&stream->queue))) pool_wake();
      if (!error) error = copy(&stream->queue, to, t->staged ? t->staged : t->data, from, NULL, bytes);
    }
  }
  if (!error) error = reads_first ? queue_finish(&stream->queue) : finish_and_read_report(stream, binding);
  for (Transfer *t = binding->outputs; !error && t < binding->outputs + binding->output_count; ++t)
    if (t->staged && t->port->is_updated) stage_live_part(live_part(binding, t, true));
    else if (t->staged) stage((Staging){t->data, t->staged, binding->registers[t->port->bytes]});
  return error;
}

void transfer_finish(Binding *binding) {
  for (Port *port = binding->ports; port < binding->ports + binding->port_count; ++port) {
    if (port->wrapper) CL.clReleaseMemObject(port->wrapper);
    port->wrapper = NULL;
  }
}
