#pragma once

#include <pthread.h>

#include <cerrno>

namespace pinmalloc::heap {

// Shows that a thread has exited without letting go: the kernel marks the robust mutexes it held.
class Lifeline {
  public:
    Lifeline() { reset(); }

    // Also for a forked child, where nobody holds it any more.
    void reset() {
        pthread_mutexattr_t robust;
        pthread_mutexattr_init(&robust);
        pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&mutex_, &robust);
    }

    void hold() { (void)pthread_mutex_trylock(&mutex_); }
    void let_go() { pthread_mutex_unlock(&mutex_); }

    // If so, it is free to be held again.
    bool holder_has_exited() {
        const int status = pthread_mutex_trylock(&mutex_);
        if (status == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
        if (status == EOWNERDEAD || status == 0) let_go();
        return status == EOWNERDEAD;
    }

  private:
    pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace pinmalloc::heap
