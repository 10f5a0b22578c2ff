// clFinish may succeed even if the driver killed a command, as Linux does to a GPU job that takes too
// long. Only the command's event tells, so a queue keeps them all until it is finished.
#include "replay.h"

#define CL replay_opencl
enum { CL_OUT_OF_HOST_MEMORY = -6, CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3 };
enum { EVENTS_PER_ALLOCATION = 256 };

void **queue_event(const Queue *queue, void **event) {
  *event = NULL;
  return queue->checks_events ? event : NULL;
}

int32_t queue_keep(Queue *queue, void *event) {
  if (!event) return 0;
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;  // Several threads enqueue a large copy.
  pthread_mutex_lock(&lock);
  void **events = queue->events;
  if (queue->event_count % EVENTS_PER_ALLOCATION == 0)
    events = realloc(events, (queue->event_count + EVENTS_PER_ALLOCATION) * sizeof *events);
  if (events) (queue->events = events)[queue->event_count++] = event;
  else CL.clReleaseEvent(event);
  pthread_mutex_unlock(&lock);
  return events ? 0 : CL_OUT_OF_HOST_MEMORY;
}

int32_t queue_finish(Queue *queue) {
  int32_t error = CL.clFinish(queue->handle), status = 0;
  for (size_t i = 0; i < queue->event_count; ++i) {
    if (!error) error = CL.clGetEventInfo(queue->events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    if (!error && status < 0) error = status;
    CL.clReleaseEvent(queue->events[i]);
  }
  free(queue->events);
  *queue = (Queue){queue->handle, queue->checks_events};
  return error;
}
