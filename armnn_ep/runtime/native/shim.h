// What the plugin's entry points call in Python.
#pragma once
#include "routing.h"

enum { VENDOR_ID = 0xA4CE };  // marks device tensors as this provider's

typedef struct { uint32_t version; _Bool drop_constant_initializers; } FusionOptions;  // OrtNodeFusionOptions

// Those that return a pointer return an OrtStatus, which is NULL for success.
typedef struct {
  int (*python_is_running)(void);
  void *(*supported_devices)(void *factory, int with_tensors, void **ep_devices, size_t capacity, size_t *count);
  void *(*create_provider)(void *provider, int with_tensors, void **ep_metadata, size_t device_count, void *options);
  void *(*get_capability)(void *provider, void *graph, void *support_info);
  void *(*compile)(void *provider, void **graphs, void **fused_nodes, size_t count, void **compute_infos, void **context_nodes);
  void *(*prepare)(void *compute_info, Stream **stream, const HostTensor *inputs, int32_t size_class, int32_t *route);
  void *(*after_run)(void *compute_info, Stream *stream, Binding *binding);
  void *(*after_failed_attempt)(void *compute_info, Stream *stream, Binding *binding, int32_t size_class, const char *error);
  void *(*after_cpu_failure)(void *compute_info, const HostTensor *inputs, _Bool *tries_again);
  void *(*after_first_run)(void *provider);
  void *(*poll_signals)(void);
  void *(*create_allocator)(void *allocator, void *provider, void *memory_info);
  void *(*allocate)(void *allocator, size_t bytes, uintptr_t *address);
  void *(*deallocate)(uintptr_t address);
  void *(*release)(void *object);
  unsigned long exiting_thread;  // the one that shuts Python down
  char version[32];
} Hooks;

EXPORT extern Hooks shim_hooks;
EXPORT extern void **shim_ort_api;
EXPORT extern void *shim_logger;  // ONNX Runtime's default one, while the library is registered

// `places` says where each input, and then each output, stands among those of the fused node.
EXPORT void *shim_new_compute_info(Routing *routing, size_t input_count, const int32_t *places, size_t place_count);
