// The lock of stdio's list of streams, which fork takes after its handlers have run. A stream's own
// functions run under it, and may allocate or have libc patched. So a fork handler that takes our
// locks must take this one first. It is recursive.
#pragma once

#include "base/only_thread.h"

#pragma GCC visibility push(default)
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
}
#pragma GCC visibility pop

namespace pinmalloc {

// One for each thread. Like fork, it leaves the lock alone while there is no other thread.
class StdioLock {
  public:
    void lock() {
        held_ = !is_only_thread();
        if (held_) _IO_list_lock();
    }
    void unlock() const {
        if (held_) _IO_list_unlock();
    }
    void reset() const {
        if (held_) _IO_list_resetlock();
    }

  private:
    bool held_ = false;
};

}  // namespace pinmalloc
