// Keeps the heap whole across fork.
#include <pthread.h>

#include "elf/next.h"
#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

using Handler = void();

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names.
#pragma GCC visibility push(default)
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
}
#pragma GCC visibility pop

namespace pinmalloc::heap {
namespace {

// fork takes stdio's lock after this, and a thread may allocate while it holds that. So it comes
// first, as it does before glibc's own malloc.
void before_fork() {
    _IO_list_lock();
    stop_threads(current_cache());
    process_heap.before_fork();
}

void after_fork_in_parent() {
    process_heap.after_fork_in_parent();
    resume_threads();
    _IO_list_unlock();
}

void after_fork_in_child() {
    process_heap.after_fork_in_child();
    forget_other_threads(current_cache());
    _IO_list_resetlock();
}

[[gnu::constructor(101)]] void watch_forks() {
    static constinit std::atomic<bool> watching{false};
    if (!watching.exchange(true))
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace
}  // namespace pinmalloc::heap

// What pthread_atfork calls. Other fork handlers may allocate, so ours must be the innermost, which
// is the first to be registered; but other libraries' constructors may run before ours. Weak, since
// a fully static program has libc's own.
extern "C" PINMALLOC_EXPORT __attribute__((weak)) int __register_atfork(Handler* prepare,
                                                                        Handler* parent,
                                                                        Handler* child,
                                                                        void* object) {
    pinmalloc::heap::watch_forks();
    // dlsym would wait for any dlopen, whose constructors may be waiting for this thread.
    auto* next = pinmalloc::hooks::next<"__register_atfork", decltype(__register_atfork)>();
    return next != nullptr ? next(prepare, parent, child, object) : ENOMEM;
}
// NOLINTEND(bugprone-reserved-identifier)
