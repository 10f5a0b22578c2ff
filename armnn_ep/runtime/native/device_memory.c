// The allocator and the data transfer of the provider with device tensors. See device_memory.py.
#include "abi.h"

typedef struct {
  OrtAllocator base;
  void *memory_info;
} Allocator;

// An allocator can only return NULL, and ONNX Runtime makes a tensor of that. Its first use gets the cause.
static _Thread_local void *last_failure;

static void *allocate(Allocator *allocator, size_t bytes) {
  uintptr_t address = 0;
  void *status = bytes ? IN_PYTHON(allocate, allocator, bytes, &address) : NULL;
  if (status && last_failure) ReleaseStatus(last_failure);
  if (status) last_failure = status;
  return (void *)address;
}

void *allocation_failure(void) {
  void *status = last_failure;
  last_failure = NULL;
  return status ? status : CreateStatus(ORT_FAIL, "armnn_ep: a tensor has no memory, since its allocation failed");
}

static void deallocate(Allocator *allocator, void *address) {
  void *status = address && has_python() ? shim_hooks.deallocate((uintptr_t)address) : NULL;
  if (status) ReleaseStatus(status);
}

static void *memory_info_of(Allocator *allocator) { return allocator->memory_info; }

// `provider` is NULL for the allocator of tensors that belong to no session.
void *create_allocator(void *provider, void *memory_info, void **out) {
  Allocator *allocator = *out = malloc(sizeof *allocator);
  if (!allocator) return CreateStatus(ORT_FAIL, "armnn_ep: out of memory");
  *allocator = (Allocator){{API_VERSION, allocate, deallocate, memory_info_of, allocate}, memory_info};
  return IN_PYTHON(create_allocator, allocator, provider, memory_info);
}

static bool can_copy(void *self, const void *source, const void *target) {
  enum { HOST = 0 };
  const int ours = (MemoryDevice_GetVendorId(source) == VENDOR_ID) + (MemoryDevice_GetVendorId(target) == VENDOR_ID);
  return ours == 2 || (ours == 1 && (MemoryDevice_GetDeviceType(source) == HOST || MemoryDevice_GetDeviceType(target) == HOST));
}

static void *copy_tensors(void *self, void **sources, void **targets, void **streams, size_t count) {
  void *status = has_python() ? NULL : python_is_gone();  // Python owns the device memory.
  for (size_t i = 0; !status && i < count; ++i) {
    const void *source, *target;
    size_t bytes;
    status = GetTensorData(sources[i], &source);
    if (!status) status = GetTensorData(targets[i], &target);
    if (!status) status = GetTensorSizeInBytes(sources[i], &bytes);
    if (!status && bytes && !(source && target)) status = allocation_failure();
    const char *error = status ? NULL : transfer_tensor((void *)target, source, bytes);
    if (error) status = CreateStatus(ORT_FAIL, error);
  }
  return status;
}

static void keep(void *self) {}

void *create_data_transfer(void *factory, void **out) {
  static OrtDataTransferImpl transfer = {API_VERSION, keep, can_copy, copy_tensors};
  *out = &transfer;
  return NULL;
}
