// What the plugin's entry points call in Python. Python parses this file too.
#pragma once
#include "../runtime/replay.h"

// Those that return a pointer return an OrtStatus, which is NULL for success.
typedef struct {
  int (*python_is_running)(void);
  void *(*supported_devices)(void *factory, void **ep_devices, size_t capacity, size_t *count);
  void *(*create_provider)(void *provider, void **ep_metadata, size_t device_count, void *session_options);
  void *(*get_capability)(void *provider, void *graph, void *support_info);
  void *(*compile)(void *provider, void **graphs, void **fused_nodes, size_t count, void **compute_infos);
  void *(*prepare)(void *compute_info, Lane **lane, const HostTensor *inputs);
  void (*release)(void *provider_or_compute_info);
  char version[32];
} Hooks;

extern Hooks shim_hooks;
extern void **shim_ort_api;

void *shim_new_compute_info(size_t input_count);
