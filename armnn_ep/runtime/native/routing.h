// Who answers a partition's runs: the device, or a session of its own on the CPU provider.
#pragma once
#include "replay.h"

enum { ON_DEVICE, ON_CPU, ASK_PYTHON };
enum { SIZE_CLASSES = 64 };  // A run's class is the bit length of its inputs' bytes.

typedef struct {
  void *handle;              // an OrtSession
  const char *const *names;  // of its inputs, and then of its outputs
  size_t input_count, output_count;
} CpuSession;

// Python owns it and fills it in.
typedef struct {
  int32_t routes[64];  // by size class
  double review_at;    // if not 0, the time from which runs ask again
  uint64_t busy_nanoseconds;  // that its runs have taken, whoever answered
  uint64_t wake_at;           // if not 0, runs ask once that time exceeds it
  uint64_t runs[64][2];  // by size class, and by who answered
  CpuSession *session;       // or NULL while there is none
  int32_t users;             // runs that may be in the session
  int32_t updates_in_place;  // whether a run's output was in the memory of an input
} Routing;

EXPORT extern uint64_t routing_runs[2];  // of the whole process
EXPORT extern int32_t routing_active_runs;
EXPORT extern int32_t routing_is_paused;  // While Python times something, runs wait a little before they start.

// Takes the session away, and returns once no run is in it.
EXPORT void routing_take_session(Routing *routing);

// These return the seconds of one run, or -1. A timing in Python would include waits for the GIL.
EXPORT double routing_time_cpu(const CpuSession *session, void *run_options, void **inputs);
EXPORT double routing_time_device(Stream *stream, const HostTensor *inputs, void **outputs, IsCancelled is_cancelled);
