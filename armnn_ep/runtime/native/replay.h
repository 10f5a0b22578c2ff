// Runs a Plan without Python. Python fills in these structures, and finds each EXPORT by its name.
#pragma once
#include "platform.h"

#include <stddef.h>
#include <stdint.h>

// The OpenCL entry points, taken from the loader that pyopencl uses. Every `Waits` is no events.
typedef uint32_t Waits;
typedef int32_t (*CopyRows)(void *queue, void *memory, uint32_t blocking, const size_t *origin, const size_t *host_origin,
                            const size_t *region, size_t pitch, size_t, size_t host_pitch, size_t, void *host, Waits, void *, void *);
typedef struct {
  int32_t (*clGetDeviceInfo)(void *device, uint32_t what, size_t size, void *value, size_t *written);
  void *(*clCreateKernel)(void *program, const char *name, int32_t *error);
  int32_t (*clReleaseProgram)(void *program);
  int32_t (*clReleaseKernel)(void *kernel);
  int32_t (*clGetKernelWorkGroupInfo)(void *kernel, void *device, uint32_t what, size_t size, void *value, size_t *);
  int32_t (*clSetKernelArg)(void *kernel, uint32_t index, size_t size, const void *value);
  int32_t (*clEnqueueNDRangeKernel)(void *queue, void *kernel, uint32_t rank, const size_t *offset,
                                    const size_t *global, const size_t *local, Waits, void *, void *event);
  void *(*clCreateBuffer)(void *context, uint64_t flags, size_t size, void *host, int32_t *error);
  int32_t (*clReleaseMemObject)(void *memory);
  void *(*clEnqueueMapBuffer)(void *queue, void *memory, uint32_t blocking, uint64_t flags, size_t offset, size_t size,
                              Waits, void *, void *, int32_t *error);
  int32_t (*clEnqueueUnmapMemObject)(void *queue, void *memory, void *host, Waits, void *, void *);
  int32_t (*clEnqueueWriteBuffer)(void *queue, void *memory, uint32_t blocking, size_t offset, size_t size,
                                  const void *host, Waits, void *, void *);
  int32_t (*clEnqueueReadBuffer)(void *queue, void *memory, uint32_t blocking, size_t offset, size_t size, void *host,
                                 Waits, void *, void *);
  CopyRows clEnqueueWriteBufferRect, clEnqueueReadBufferRect;
  int32_t (*clEnqueueCopyBuffer)(void *queue, void *source, void *target, size_t source_offset, size_t target_offset,
                                 size_t size, Waits, void *, void *);
  int32_t (*clEnqueueFillBuffer)(void *queue, void *memory, const void *pattern, size_t pattern_size, size_t offset,
                                 size_t size, Waits, void *, void *);
  void *(*clGetExtensionFunctionAddressForPlatform)(void *platform, const char *name);
  int32_t (*clWaitForEvents)(uint32_t count, void *const *events);
  int32_t (*clGetEventProfilingInfo)(void *event, uint32_t what, size_t size, void *value, size_t *);
  int32_t (*clGetEventInfo)(void *event, uint32_t what, size_t size, void *value, size_t *);
  int32_t (*clRetainEvent)(void *event);
  int32_t (*clReleaseEvent)(void *event);
  int32_t (*clFlush)(void *queue);
  int32_t (*clFinish)(void *queue);
} OpenCL;

EXPORT extern OpenCL replay_opencl;
EXPORT extern int32_t replay_has_started;  // whether this process, or one that it was forked from, has used OpenCL

// A device tensor has a made-up address: this tag, a slot of the table, and an offset.
enum { DEVICE_TAG = 0x7A, TAG_SHIFT = 56, SLOT_SHIFT = 40, DEVICE_SLOTS = 65536 };
EXPORT extern void *replay_device_buffers[65536], *replay_device_queues[65536];  // A device has one queue for copies.

// Bytes of inputs and outputs that were copied to the device, and from it.
EXPORT extern uint64_t replay_bytes_copied[2];

typedef struct {
  const void *data;
  const int64_t *shape;
  size_t rank;
  int32_t element_bytes, is_signed;
} HostTensor;

typedef struct {
  void *handle;
  int32_t checks_events;  // from clFinish
  void **events;           // If so, those of the commands since it was last finished.
  size_t event_count;
} Queue;

// What kernels tell the host: the start of `ErrorWord` in ir/plans/plan.py.
typedef struct {
  int32_t fault;    // 1 + the position of a message, or 0
  int32_t failed_speculations;  // the bits of the speculations that turned out false
  uint32_t finished;  // work-items that reached their end in this stream, if kernels count them
} Report;

typedef struct { int64_t op, a, b; } Instruction;

// An input or output. In a Binding, each int32_t that is a size is an index into `registers`.
typedef struct {
  void **home;  // its place in the stream's memory, which is used unless the caller's own can be
  int32_t home_offset, bytes, element_bytes;
  int32_t arena;  // that its home is in, or -1
  void *memory;  // its place in this run
  int64_t offset;
  void *wrapper;  // a buffer made around the caller's memory, for this run
  int32_t is_updated;  // whether in this run it is an input or an output that share the caller's memory
} Port;

typedef struct {
  Port *port;
  int32_t position, is_direct, rank, trimmed_axis;
  const int32_t *shape;
  Port *length;  // how much of that axis counts, or NULL for all of it
  int32_t base, live_axis, live;  // of an output that may be updated in place: the input, or -1, and the part in use
  void *data, *staged;  // in this run: the caller's memory, and the pinned memory on the way to it
} Transfer;

typedef struct {
  void **memory;  // or NULL for a number
  Port *port;     // If set, the memory or the number is this port's.
  int32_t value, bytes;
  int64_t current;  // the number that the kernel holds now
} Argument;

typedef struct {
  void *kernel;
  int32_t groups, operations, bytes, argument_count;
  size_t group_size;
  Argument *arguments;
  int32_t round_argument;  // the position of the round's number among them, or -1
  int32_t span, times;     // If span is not 0, that many launches from this one on are repeated.
  Port *unless_in_place;   // If set, the launch is left out when this is updated in place.
  double work_per_chunk;   // operations; a launch with more is split
  void *event;
  uint64_t started, nanoseconds;  // if profiling: its last start, and its time in all runs
} Launch;

// A Plan with kernel objects of its own.
typedef struct Binding {
  struct Binding *next;
  const Instruction *program;
  int64_t *registers;
  const int32_t *arenas;
  int32_t *needs_arena;  // for each; a spare one is needed once a run has lacked it
  Port *ports;
  Transfer *inputs, *outputs;
  Launch *launches;
  const char *const *faults;
  int32_t program_length, arena_count, port_count, input_count, output_count, launch_count, fault_count;
  int32_t dispatch_score;  // 0 if it is ideal for the inputs
  int32_t arguments_set, reports_run, reads_report;
  Report report;    // of the last run
  int32_t refused;  // 1 + the launch that the driver refused in the last run, or 0
  int32_t lacked_arena;  // whether the last run did not start, for want of a spare arena
  int64_t runs;
} Binding;

enum { MAX_LEAN_RUNS = 16 };  // Then the arenas shrink.

// All that one run changes. A run takes a stream for itself, so nothing in it needs a lock.
typedef struct Stream {
  struct Stream *next;
  Queue queue;
  void *context, *error_word;
  size_t error_word_bytes;
  void **arenas;
  const int64_t *arena_bytes;
  int64_t lean_bytes;  // A run that needs less than this could do with far smaller arenas.
  int32_t lean_runs;   // in a row
  Binding *bindings;
  int32_t profiles, runs_alone;
  int32_t counts_items;     // whether kernels do, since the driver would not tell of a killed one
  uint32_t launched_items;  // what their count should be
  int32_t reports_poor_fit;     // whether a run whose binding is not ideal asks for a better one
  int32_t is_outdated;          // whether the next run asks, however well a binding fits
  int32_t wraps_host_memory;  // whether a buffer around the caller's memory saves a copy
  int64_t busy_items;         // the work-items that it takes to keep the device busy
  char *pinned;  // host memory that the device reaches at full speed
  size_t pinned_bytes, pinned_used;
  double work_per_wait;  // operations
} Stream;

typedef void *(*MakeOutput)(void *context, int32_t position, const int64_t *shape, size_t rank);

typedef int32_t (*IsCancelled)(void *context);  // asked about ten times a second; may be NULL

Stream *replay_take_stream(Stream **idle);
void replay_return_stream(Stream **idle, Stream *stream);

EXPORT extern double (*replay_seconds)(void);  // a pointer, so that tests can simulate a device's pace

// The message for an OpenCL error code. It lasts until this thread's next one.
EXPORT const char *replay_describe(int32_t error);

// An element of an input as an integer, or its bits if it is a float. Returns an error code.
EXPORT int32_t replay_element(Stream *stream, const HostTensor *tensor, int64_t position, int64_t *element);

// Fills the registers. Returns whether all guards hold, or else an error code, which is negative.
EXPORT int replay_evaluate(Stream *stream, const Instruction *program, int32_t length, const HostTensor *inputs, int64_t *registers);

// Finds the best binding for these inputs, or NULL if none fits or it needs more memory. Returns an error code.
EXPORT int32_t replay_find(Stream *stream, const HostTensor *inputs, Binding **found);

// Returns NULL or an error message. A run whose speculation failed leaves its inputs as they were.
EXPORT const char *replay_run(Stream *stream, Binding *binding, const HostTensor *inputs, MakeOutput make_output, IsCancelled is_cancelled, void *context);

// Between two addresses, of which one or both are on a device. Returns NULL, or the error's message.
EXPORT const char *transfer_tensor(void *target, const void *source, size_t bytes);

// In transfers.c. Each returns an OpenCL error code.
int32_t transfer_copy(void *queue, void *target, const void *source, size_t bytes);
int32_t transfer_in(Stream *stream, Binding *binding, const HostTensor *inputs, MakeOutput make_output, void *context);
int32_t transfer_out(Stream *stream, Binding *binding, MakeOutput make_output, void *context);
void transfer_finish(Binding *binding);

// In queue.c. They return OpenCL error codes, those of failed commands too.
void **queue_event(const Queue *queue, void **event);  // for a command's last argument
int32_t queue_keep(Queue *queue, void *event);
int32_t queue_finish(Queue *queue);

// In thread_pool.c: a few threads that share large copies.
void pool_wake(void);
void pool_run(void (*work)(void *), void *shared);

// In ticket_lock.c: for drivers on which the kernels of two runs must not overlap.
void ticket_lock(void);
void ticket_unlock(void);
