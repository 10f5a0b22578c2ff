// ONNX Runtime's plugin ABI, version 24, as far as C needs it. tests/plugin/test_abi.py checks it.
#pragma once
#include "shim.h"

#define API_VERSION 24
#define ORT_FAIL 1

// A function of the OrtApi table, or of the OrtEpApi table, by its slot.
#define API(slot, result, ...) ((result(*)(__VA_ARGS__))shim_ort_api[slot])
#define EP_API(slot, result, ...) ((result(*)(__VA_ARGS__))GetEpApi()[slot])
#define CreateStatus API(0, void *, int, const char *)
#define Run API(9, void *, void *, const void *, const char *const *, void **, size_t, const char *const *, size_t, void **)
#define CreateRunOptions API(39, void *, void **)
#define RunOptionsSetTerminate API(46, void *, void *)
#define RunOptionsUnsetTerminate API(47, void *, void *)
#define GetTensorMutableData API(51, void *, void *, void **)
#define KernelContext_GetInput API(90, void *, void *, size_t, void **)
#define KernelContext_GetOutput API(91, void *, void *, size_t, const int64_t *, size_t, void **)
#define ReleaseStatus API(93, void, void *)
#define ReleaseValue API(96, void, void *)
#define ReleaseRunOptions API(97, void, void *)
#define GetEpApi API(317, void **, void)
#define GetTensorSizeInBytes API(318, void *, void *, size_t *)
#define GetTensorData API(378, void *, void *, const void **)
#define GetTensorElementTypeAndShapeDataReference API(414, void *, void *, int *, const int64_t **, size_t *)
#define MemoryDevice_GetDeviceType EP_API(9, int, const void *)
#define MemoryDevice_GetVendorId EP_API(11, uint32_t, const void *)

typedef struct {
  const void *(*GetApi)(uint32_t version);
} OrtApiBase;

typedef struct {
  uint32_t ort_version_supported;
  void *GetName, *GetVendor, *GetSupportedDevices, *CreateEp, *ReleaseEp, *GetVendorId, *GetVersion;
  void *ValidateCompiledModelCompatibilityInfo, *CreateAllocator, *ReleaseAllocator, *CreateDataTransfer;
  void *IsStreamAware, *unused[5];
} OrtEpFactory;

typedef struct {
  uint32_t ort_version_supported;
  void *GetName, *GetCapability, *Compile, *ReleaseNodeComputeInfos, *GetPreferredDataLayout;
  void *ShouldConvertDataLayoutForOp, *SetDynamicOptions, *OnRunStart, *OnRunEnd, *CreateAllocator, *unused[4];
} OrtEp;

typedef struct {
  uint32_t ort_version_supported;
  void *CreateState, *Compute, *ReleaseState;
} OrtNodeComputeInfo;

typedef struct {
  uint32_t version;
  void *Alloc, *Free, *Info, *Reserve, *unused[2];
} OrtAllocator;

typedef struct {
  uint32_t ort_version_supported;
  void *Release, *CanCopy, *CopyTensors;
} OrtDataTransferImpl;

// Shared by the shim's files.

const char *import_package(void);  // returns NULL, or what is missing
bool has_python(void);
void *python_is_gone(void);
void release(void *object);
void wait_for_runs_at_exit(void);
void *create_allocator(void *provider, void *memory_info, void **out);
void *create_data_transfer(void *factory, void **out);
void *allocation_failure(void);
void find_terminate_flag(void);
void *on_run_start(void *provider, const char *options);
void forget_run(void);
bool is_terminated(void);
const void *own_run_options(void);
int32_t size_class_of(const HostTensor *inputs, size_t count);
double begin_run(void);  // gives the time, for `end_run`
void end_run(Routing *routing, double start);
void count_run(Routing *routing, int32_t size_class, int32_t route);
// Returns whether it ran. It does not without a session, or for an update in place.
bool run_on_cpu(Routing *routing, void **values, const HostTensor *inputs, MakeOutput make_output, void *context, void **status);

#define IN_PYTHON(hook, ...) (has_python() ? shim_hooks.hook(__VA_ARGS__) : python_is_gone())
