// Runs a Plan without Python. Python fills in these structures, and parses this file to do so.
#pragma once
#include <stddef.h>
#include <stdint.h>

// The OpenCL entry points, taken from the loader that pyopencl uses.
typedef struct {
  void *(*clCreateKernel)(void *program, const char *name, int32_t *error);
  int32_t (*clReleaseKernel)(void *kernel);
  int32_t (*clGetKernelWorkGroupInfo)(void *kernel, void *device, uint32_t what, size_t size, void *value, size_t *used);
  int32_t (*clSetKernelArg)(void *kernel, uint32_t index, size_t size, const void *value);
  int32_t (*clEnqueueNDRangeKernel)(void *queue, void *kernel, uint32_t rank, const size_t *offset,
                                    const size_t *global, const size_t *local, uint32_t waits, const void *events, void *event);
  int32_t (*clEnqueueWriteBuffer)(void *queue, void *memory, uint32_t blocking, size_t offset, size_t size,
                                  const void *host, uint32_t waits, const void *events, void *event);
  int32_t (*clEnqueueReadBuffer)(void *queue, void *memory, uint32_t blocking, size_t offset, size_t size,
                                 void *host, uint32_t waits, const void *events, void *event);
  int32_t (*clEnqueueReadBufferRect)(void *queue, void *memory, uint32_t blocking, const size_t *origin,
                                     const size_t *host_origin, const size_t *region, size_t row_pitch, size_t slice_pitch,
                                     size_t host_row_pitch, size_t host_slice_pitch, void *host, uint32_t waits,
                                     const void *events, void *event);
  int32_t (*clWaitForEvents)(uint32_t count, void *const *events);
  int32_t (*clGetEventProfilingInfo)(void *event, uint32_t what, size_t size, void *value, size_t *used);
  int32_t (*clReleaseEvent)(void *event);
  int32_t (*clFlush)(void *queue);
  int32_t (*clFinish)(void *queue);
} OpenCL;

extern OpenCL replay_opencl;

typedef struct {
  const void *data;
  const int64_t *shape;
  size_t rank;
  int32_t element_bytes, is_signed;
} HostTensor;

typedef struct { int64_t op, a, b; } Instruction;

typedef struct {
  void **memory;  // or NULL for a number
  int32_t value, bytes;
  int64_t current;  // the number that the kernel holds now
} Argument;

typedef struct {
  void *kernel;
  int32_t groups, argument_count;
  size_t group_size;
  Argument *arguments;
  int32_t round_argument;  // the position of the round's number among them, or -1
  int32_t span, times;     // if span is not 0, that many launches from this one on are repeated
  void *event;
  uint64_t started, nanoseconds;  // if profiling: its last start, and its time in all runs
} Launch;

typedef struct Transfer {
  void **memory;
  int32_t position, offset, bytes, rank;
  const int32_t *shape;
  int32_t trimmed_axis;
  const struct Transfer *length;  // how much of that axis counts, or NULL for all of it
} Transfer;

// A Plan with kernel objects of its own. The int32_t sizes above are indices into `registers`.
typedef struct Binding {
  struct Binding *next;
  const Instruction *program;
  int64_t *registers;
  const int32_t *blocks;
  const Transfer *inputs, *outputs;
  Launch *launches;
  const char *const *faults;
  int32_t program_length, block_count, input_count, output_count, launch_count, fault_count;
  int32_t arguments_set;
  int64_t runs;
} Binding;

// All that one run changes. A run takes a lane for itself, so nothing in it needs a lock.
typedef struct Lane {
  struct Lane *next;
  void *queue, *error_word;
  void **blocks;
  const int64_t *block_bytes;
  int32_t block_count, profiles;
  Binding *bindings;
} Lane;

typedef void *(*MakeOutput)(void *context, int32_t position, const int64_t *shape, size_t rank);

Lane *replay_take_lane(Lane **idle);
void replay_return_lane(Lane **idle, Lane *lane);

// Fills the registers. Returns whether all guards hold.
int replay_evaluate(const Instruction *program, int32_t length, const HostTensor *inputs, int64_t *registers);

// A binding that can run these inputs in the lane's present memory, or NULL.
Binding *replay_find(Lane *lane, const HostTensor *inputs);

// Returns NULL or an error message, which lasts until this thread's next run.
const char *replay_run(Lane *lane, Binding *binding, const HostTensor *inputs, MakeOutput make_output, void *context);
