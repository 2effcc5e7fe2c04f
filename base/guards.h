// Scopes that keep our work invisible to the caller.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>

namespace pinmalloc {

class Immovable {
  public:
    constexpr Immovable() = default;
    Immovable(const Immovable&) = delete;
    Immovable& operator=(const Immovable&) = delete;
};

class KeepErrno : Immovable {
  public:
    ~KeepErrno() { errno = saved_; }

  private:
    int saved_ = errno;
};

class NoCancellation : Immovable {
  public:
    NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_); }
    ~NoCancellation() { pthread_setcancelstate(saved_, nullptr); }

  private:
    int saved_ = PTHREAD_CANCEL_ENABLE;
};

// A thread or a child that starts meanwhile inherits this. libc's own signals still pass.
class NoSignals : Immovable {
  public:
    NoSignals() {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &saved_);
    }
    ~NoSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

  private:
    sigset_t saved_{};
};

}  // namespace pinmalloc
