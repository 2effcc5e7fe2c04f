// The lock of stdio's list of streams, which fork takes after its handlers have run. A stream's own
// functions run under it, and may allocate or have libc patched. So a fork handler that takes our
// locks must take this one first. It is recursive.
#pragma once

#pragma GCC visibility push(default)
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
[[gnu::weak]] extern char __libc_single_threaded;  // From glibc 2.32.
}
#pragma GCC visibility pop

namespace pinmalloc {

// One for each thread. Like fork, it leaves the lock alone while there is no other thread.
class StdioLock {
  public:
    void lock() {
        held_ = &__libc_single_threaded == nullptr || __libc_single_threaded == 0;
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
