// A few threads that help with large copies. They start at the first one, and sleep in between.
#include "replay.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum { MAX_HELPERS = 7, ALERT_NANOSECONDS = 400000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, in_use = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
static uint64_t wakings;
static void (*task)(void *), *argument;
static atomic_bool is_open;
static atomic_int working;

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *help(void *unused) {
  for (uint64_t seen = 0;;) {
    pthread_mutex_lock(&lock);
    while (seen == wakings) pthread_cond_wait(&woken, &lock);
    seen = wakings;
    pthread_mutex_unlock(&lock);
    for (const int64_t deadline = nanoseconds() + ALERT_NANOSECONDS; !is_open && nanoseconds() < deadline;) {}
    ++working;
    if (is_open) task(argument);
    --working;
  }
  return NULL;
}

static void start(void) {
  for (int i = 0; i < MAX_HELPERS && i < usable_cores() / 2; ++i) start_helper_thread(help);
}

// The helpers then watch for work for a moment.
void pool_wake(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  pthread_mutex_lock(&lock);
  ++wakings;
  pthread_cond_broadcast(&woken);
  pthread_mutex_unlock(&lock);
}

// Calls `work` on this thread and on any helper that is free. It must take its share from `shared`.
void pool_run(void (*work)(void *), void *shared) {
  if (pthread_mutex_trylock(&in_use)) return work(shared);
  task = work, argument = shared;
  is_open = true;
  pool_wake();
  work(shared);
  is_open = false;
  while (working) sched_yield();
  pthread_mutex_unlock(&in_use);
}
