#pragma once

#include <pthread.h>

#include <cerrno>

namespace pinmalloc {

// Ties a record to a thread, and shows when that thread has exited without letting go: the kernel
// marks the robust mutexes that it held.
class Lifeline {
  public:
    // Before the first use; and in a forked child, where nobody holds it any more.
    void reset() {
        pthread_mutexattr_t robust;
        pthread_mutexattr_init(&robust);
        pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&mutex_, &robust);
    }

    // Succeeds unless a live thread holds it.
    bool try_hold() {
        const int status = pthread_mutex_trylock(&mutex_);
        return status == 0 || (status == EOWNERDEAD && pthread_mutex_consistent(&mutex_) == 0);
    }
    void let_go() { pthread_mutex_unlock(&mutex_); }

  private:
    pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace pinmalloc
