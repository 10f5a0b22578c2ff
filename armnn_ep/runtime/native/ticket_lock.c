// PoCL aborts if a kernel is launched on a larger grid while it still runs on a smaller one.
// So there, a run holds this lock. It serves in order of arrival, or a long run would starve the others.

#include "replay.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unlocked = PTHREAD_COND_INITIALIZER;
static uint64_t arrived, served;

void ticket_lock(void) {
  pthread_mutex_lock(&lock);
  for (const uint64_t ticket = arrived++; ticket != served;) pthread_cond_wait(&unlocked, &lock);
  pthread_mutex_unlock(&lock);
}

void ticket_unlock(void) {
  pthread_mutex_lock(&lock);
  ++served;
  pthread_cond_broadcast(&unlocked);
  pthread_mutex_unlock(&lock);
}
