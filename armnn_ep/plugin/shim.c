// The plugin that ONNX Runtime loads. It forwards to Python, except for runs whose Plan is ready.
//
// The structures are those of ONNX Runtime's plugin ABI, version 24; tests/test_abi.py checks them.
// They live in C because ONNX Runtime still uses them after Python has shut down.
#define _GNU_SOURCE
#include "shim.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#define API_VERSION 24
#define ORT_FAIL 1

// A function of the OrtApi table, by its slot.
#define API(slot, result, ...) ((result(*)(__VA_ARGS__))shim_ort_api[slot])
#define CreateStatus API(0, void *, int, const char *)
#define GetTensorMutableData API(51, void *, void *, void **)
#define KernelContext_GetInput API(90, void *, void *, size_t, void **)
#define KernelContext_GetOutput API(91, void *, void *, size_t, const int64_t *, size_t, void **)
#define GetTensorData API(378, void *, void *, const void **)
#define GetTensorElementTypeAndShapeDataReference API(414, void *, void *, int *, const int64_t **, size_t *)

typedef struct {
  const void *(*GetApi)(uint32_t version);
} OrtApiBase;

typedef struct {
  uint32_t ort_version_supported;
  void *GetName, *GetVendor, *GetSupportedDevices, *CreateEp, *ReleaseEp, *GetVendorId, *GetVersion;
  void *ValidateCompiledModelCompatibilityInfo, *CreateAllocator, *ReleaseAllocator, *CreateDataTransfer;
  void *IsStreamAware, *optional[5];
} OrtEpFactory;

typedef struct {
  uint32_t ort_version_supported;
  void *GetName, *GetCapability, *Compile, *ReleaseNodeComputeInfos, *optional[10];
} OrtEp;

typedef struct {
  uint32_t ort_version_supported;
  void *CreateState, *Compute, *ReleaseState;
} OrtNodeComputeInfo;

typedef struct {
  OrtNodeComputeInfo base;
  size_t input_count;
  Lane *idle;
} Partition;

Hooks shim_hooks;
void **shim_ort_api;
static atomic_int active_runs;
static atomic_bool exiting;

static bool has_python(void) { return shim_hooks.python_is_running && shim_hooks.python_is_running(); }

static void *shutting_down(void) { return CreateStatus(ORT_FAIL, "the Python interpreter is shutting down"); }

#define IN_PYTHON(hook, ...) (has_python() ? shim_hooks.hook(__VA_ARGS__) : shutting_down())

static void release(void *object) {
  if (has_python()) shim_hooks.release(object);
  free(object);
}

// Runs

typedef struct {
  void *kernel_context, *status;
} Outputs;

static void *make_output(void *context, int32_t position, const int64_t *shape, size_t rank) {
  Outputs *outputs = context;
  void *value = NULL, *data = NULL;
  if (!outputs->status) outputs->status = KernelContext_GetOutput(outputs->kernel_context, position, shape, rank, &value);
  if (!outputs->status && value) outputs->status = GetTensorMutableData(value, &data);
  return data;
}

static void *read_input(void *kernel_context, size_t position, HostTensor *tensor) {
  // By ONNX element type; negative if signed. Floats count as signed, since their bits are read.
  static const int8_t bytes[] = {0, -4, 1, -1, 2, -2, -4, -8, 0, 1, -2, -8, 4, 8};
  void *value = NULL, *status = KernelContext_GetInput(kernel_context, position, &value);
  int type = 0;
  if (!status && !value) status = CreateStatus(ORT_FAIL, "an input of the partition is missing");
  if (!status) status = GetTensorElementTypeAndShapeDataReference(value, &type, &tensor->shape, &tensor->rank);
  if (!status) status = GetTensorData(value, &tensor->data);
  const int width = (size_t)type < sizeof bytes ? bytes[type] : 1;
  tensor->element_bytes = abs(width);
  tensor->is_signed = width < 0;
  return status;
}

static void *run(Lane *lane, Binding *binding, const HostTensor *inputs, void *kernel_context) {
  Outputs outputs = {kernel_context, NULL};
  atomic_fetch_add(&active_runs, 1);
  const char *error = exiting ? "the process is exiting" : replay_run(lane, binding, inputs, make_output, &outputs);
  atomic_fetch_sub(&active_runs, 1);
  return outputs.status ? outputs.status : error ? CreateStatus(ORT_FAIL, error) : NULL;
}

static void *compute(Partition *partition, void *state, void *kernel_context) {
  if (!has_python()) return shutting_down();  // Python owns the device memory.
  HostTensor inputs[partition->input_count + 1];
  void *status = NULL;
  for (size_t i = 0; !status && i < partition->input_count; ++i) status = read_input(kernel_context, i, &inputs[i]);
  if (status) return status;

  Lane *lane = replay_take_lane(&partition->idle);
  Binding *binding = lane ? replay_find(lane, inputs) : NULL;
  if (!binding && !(status = IN_PYTHON(prepare, partition, &lane, inputs))) binding = replay_find(lane, inputs);
  if (!status) status = binding ? run(lane, binding, inputs, kernel_context) : CreateStatus(ORT_FAIL, "no Plan fits");
  if (lane) replay_return_lane(&partition->idle, lane);
  return status;
}

// A daemon thread may be inside the driver, which must not be torn down under it.
static void wait_for_runs(void) {
  exiting = true;
  for (int waited = 0; active_runs && waited < 10000; ++waited) nanosleep(&(struct timespec){0, 1000000}, NULL);
}

static void *create_state(void *info, void *context, void **state) { return *state = NULL; }

static void do_nothing(void *owner, void *object) {}

void *shim_new_compute_info(size_t input_count) {
  Partition *partition = malloc(sizeof *partition);
  if (partition) *partition = (Partition){{API_VERSION, create_state, compute, do_nothing}, input_count, NULL};
  return partition;
}

// The provider of one session

static const char *get_name(void *self) { return "ArmNNExecutionProvider"; }

static void *get_capability(void *ep, void *graph, void *support_info) {
  return IN_PYTHON(get_capability, ep, graph, support_info);
}

static void *compile(void *ep, void **graphs, void **fused_nodes, size_t count, void **infos, void **context_nodes) {
  void *status = IN_PYTHON(compile, ep, graphs, fused_nodes, count, infos);
  // Handlers run last to first, and drivers register theirs as late as their first build.
  static atomic_int registered;
  if (registered++ < 8) atexit(wait_for_runs);
  return status;
}

static void release_compute_infos(void *ep, void **infos, size_t count) {
  for (size_t i = 0; i < count; ++i) release(infos[i]);
}

// The factory

static const char *get_vendor(void *self) { return "armnn_ep"; }

static uint32_t get_vendor_id(void *self) { return 0; }

static const char *get_version(void *self) { return shim_hooks.version; }

static bool is_stream_aware(void *self) { return false; }

static void *create_allocator(void *self, void *info, void *options, void **allocator) { return *allocator = NULL; }

static void *create_data_transfer(void *self, void **transfer) { return *transfer = NULL; }

static void *supported_devices(void *self, void *hardware, size_t hardware_count, void **devices, size_t capacity, size_t *count) {
  return IN_PYTHON(supported_devices, self, devices, capacity, count);
}

static void *create_ep(void *self, void *hardware, void **metadata, size_t count, void *options, void *logger, OrtEp **out) {
  OrtEp *ep = malloc(sizeof *ep);
  if (!ep) return CreateStatus(ORT_FAIL, "out of memory");
  *ep = (OrtEp){API_VERSION, get_name, get_capability, compile, release_compute_infos};
  void *status = IN_PYTHON(create_provider, ep, metadata, count, options);
  if (status) free(ep);
  else *out = ep;
  return status;
}

static void release_ep(void *self, void *ep) { release(ep); }

static OrtEpFactory factory = {
    API_VERSION, get_name, get_vendor, supported_devices, create_ep, release_ep, get_vendor_id, get_version,
    NULL, create_allocator, do_nothing, create_data_transfer, is_stream_aware};

// For a program that registers the library by its path, without importing the package.
static void import_package(void) {
  int (*lock)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
  int (*execute)(const char *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
  void (*unlock)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
  if (!lock || !execute || !unlock) return;
  const int state = lock();
  execute("__import__('armnn_ep').get_library_path()");
  unlock(state);
}

void *CreateEpFactories(const char *name, const OrtApiBase *base, void *logger, void **factories, size_t capacity, size_t *count) {
  if (!(shim_ort_api = (void **)base->GetApi(API_VERSION))) {
    shim_ort_api = (void **)base->GetApi(1);
    return CreateStatus(ORT_FAIL, "armnn_ep needs onnxruntime 1.25.1 or later");
  }
  if (!has_python()) import_package();
  if (!has_python()) return CreateStatus(ORT_FAIL, "the Python package armnn_ep cannot be imported");
  factories[0] = &factory;
  *count = 1;
  return NULL;
}

void *ReleaseEpFactory(void *released) { return NULL; }
