// The factory and the provider that ONNX Runtime loads. They forward to Python.
//
// Their structures live in C because ONNX Runtime still uses them after Python has shut down.
#include "abi.h"

typedef struct {
  OrtEpFactory base;
  const char *name;
  bool with_tensors;
} Factory;

typedef struct {
  OrtEp base;
  const Factory *factory;
  bool has_run;
} Provider;

Hooks shim_hooks;
void **shim_ort_api, *shim_logger;
static bool is_forked;

bool has_python(void) { return !is_forked && shim_hooks.python_is_running && shim_hooks.python_is_running(); }

void *python_is_gone(void) {
  return CreateStatus(ORT_FAIL, is_forked ? "armnn_ep: OpenCL cannot be used in a process forked after its use. Fork before the first run, "
                                            "leave out gunicorn's --preload, or start workers with the 'spawn' method"
                                          : "armnn_ep: the Python interpreter is shutting down");
}

void release(void *object) {
  void *status = has_python() ? shim_hooks.release(object) : NULL;
  if (status) ReleaseStatus(status);
  free(object);
}

// The provider of one session

static const char *provider_name(Provider *provider) { return provider->factory->name; }

static void *get_capability(void *provider, void *graph, void *support_info) {
  return IN_PYTHON(get_capability, provider, graph, support_info);
}

static void *compile(void *provider, void **graphs, void **fused_nodes, size_t count, void **infos, void **context_nodes) {
  void *status = IN_PYTHON(compile, provider, graphs, fused_nodes, count, infos, context_nodes);
  wait_for_runs_at_exit();
  return status;
}

static void *on_run_end(Provider *provider, const char *options, bool sync_stream) {
  forget_run();
  const bool is_first = !__atomic_exchange_n(&provider->has_run, true, __ATOMIC_RELAXED);
  return is_first && has_python() ? shim_hooks.after_first_run(provider) : NULL;
}

static void release_compute_infos(void *provider, void **infos, size_t count) {
  for (size_t i = 0; i < count; ++i) release(infos[i]);
}

// The factory

static const char *factory_name(Factory *factory) { return factory->name; }

static const char *get_vendor(void *factory) { return "armnn_ep"; }

static uint32_t get_vendor_id(void *factory) { return VENDOR_ID; }

static const char *get_version(void *factory) { return shim_hooks.version; }

static bool is_stream_aware(void *factory) { return false; }

static void *create_shared_allocator(void *factory, void *memory_info, void *options, void **out) {
  return create_allocator(NULL, memory_info, out);
}

static void *no_data_transfer(void *factory, void **out) { return *out = NULL; }

static void *supported_devices(Factory *factory, void *hardware, size_t hardware_count, void **devices, size_t capacity, size_t *count) {
  return IN_PYTHON(supported_devices, factory, factory->with_tensors, devices, capacity, count);
}

static void *create_provider(Factory *factory, void *hardware, void **metadata, size_t count, void *options, void *logger, Provider **out) {
  Provider *provider = malloc(sizeof *provider);
  if (!provider) return CreateStatus(ORT_FAIL, "armnn_ep: out of memory");
  *provider = (Provider){{API_VERSION, provider_name, get_capability, compile, release_compute_infos,
                          .OnRunStart = on_run_start, .OnRunEnd = on_run_end, .CreateAllocator = create_allocator}, factory};
  void *status = IN_PYTHON(create_provider, provider, factory->with_tensors, metadata, count, options);
  if (status) free(provider);
  else *out = provider;
  return status;
}

static void release_object(void *factory, void *object) { release(object); }

#define FACTORY(CREATE_DATA_TRANSFER)                                                                                        \
  {API_VERSION, factory_name, get_vendor, supported_devices, create_provider, release_object, get_vendor_id, get_version, NULL, \
   create_shared_allocator, release_object, CREATE_DATA_TRANSFER, is_stream_aware}

static Factory plain = {FACTORY(no_data_transfer), "ArmNNExecutionProvider", false};
static Factory with_tensors = {FACTORY(create_data_transfer), "ArmNNDeviceExecutionProvider", true};

static void note_fork(void) { is_forked = replay_has_started; }

static int factory_count;

EXPORT void *CreateEpFactories(const char *name, const OrtApiBase *base, void *logger, void **factories, size_t capacity, size_t *count) {
  if (!(shim_ort_api = (void **)base->GetApi(API_VERSION))) {
    shim_ort_api = (void **)base->GetApi(1);
    return CreateStatus(ORT_FAIL, "armnn_ep needs onnxruntime 1.25.1 or later");
  }
  const char *problem = has_python() || is_forked ? NULL : import_package();
  if (problem) return CreateStatus(ORT_FAIL, problem);
  if (!has_python()) return python_is_gone();
  in_forked_child(note_fork);
  factories[0] = strcmp(name, with_tensors.name) ? &plain : &with_tensors;
  *count = 1;
  shim_logger = logger, ++factory_count;
  find_terminate_flag();
  return NULL;
}

EXPORT void *ReleaseEpFactory(void *factory) {
  if (--factory_count == 0) shim_logger = NULL;
  return NULL;
}
