// Stands in for Linux's i915 driver, since Debian does not build Mesa's own shim for Intel.
// It is preloaded before another vendor's shim, which provides the device's file.
#define _GNU_SOURCE
#include <asm/ioctl.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define NEXT(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))
enum { INTEL = 0x8086 };

// The start of libdrm's drmDevice.
typedef struct {
  char **nodes;
  int available_nodes, bus_type;
  void *bus;
  struct { uint16_t vendor, device; } *ids;
} Device;

int drmGetDevice2(int file, uint32_t flags, Device **device) {
  const int error = NEXT(drmGetDevice2)(file, flags, device);
  if (!error) (*device)->ids->vendor = INTEL, (*device)->ids->device = strtol(getenv("I915_DEVICE"), NULL, 16);
  return error;
}

// The numbers and layouts below are those of Linux's drm.h and i915_drm.h.
enum { DRM = 'd', VERSION = 0, GETPARAM = 0x46, GEM_CREATE = 0x5b, GEM_MMAP = 0x5e, CONTEXT_GETPARAM = 0x74, QUERY = 0x79 };
enum { TOPOLOGY = 1 };

typedef struct { uint64_t which; int32_t bytes; void *answer; } Query;

typedef union {
  struct { int numbers[3]; struct { size_t length; char *text; } texts[3]; } version;
  struct { int which, *value; } parameter;
  struct { uint64_t bytes; uint32_t handle; } create;
  struct { uint64_t handle, offset, bytes; void *address; } map;
  struct { uint64_t context, which, value; } context;
  struct { uint32_t count; Query *first; } queries;
} Argument;

static void answer(Query *query) {
  // An Iris Xe: one slice of 6 subslices of 16 EUs, the offsets and strides of their masks, and the masks.
  static const struct { uint16_t head[8]; uint8_t masks[14]; } topology = {{0, 1, 6, 16, 1, 1, 2, 2}, {1, 0x3f, [2 ... 13] = 0xff}};
  if (query->which == TOPOLOGY && query->bytes) memcpy(query->answer, &topology, sizeof topology);
  query->bytes = query->which == TOPOLOGY ? (int32_t)sizeof topology : -EINVAL;
}

int ioctl(int file, unsigned long request, Argument *argument) {
  static _Atomic uint32_t handles;
  if (_IOC_TYPE(request) != DRM) return NEXT(ioctl)(file, request, argument);
  switch (_IOC_NR(request)) {
    case VERSION:
      for (int i = 0; i < 3; ++i) {
        argument->version.texts[i].length = 4;
        if (argument->version.texts[i].text) memcpy(argument->version.texts[i].text, "i915", 4);
      }
      break;
    case GETPARAM: *argument->parameter.value = 1; break;  // It has every feature.
    case GEM_CREATE: argument->create.handle = ++handles; break;
    case GEM_MMAP: argument->map.address = mmap(NULL, argument->map.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); break;
    case CONTEXT_GETPARAM: argument->context.value = 1ull << 48; break;  // Mesa asks for the address space's size.
    case QUERY: answer(argument->queries.first); break;
  }
  return 0;
}
