#include "malloc/core/fork.h"

#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

#pragma GCC visibility push(default)
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
[[gnu::weak]] extern char __libc_single_threaded;  // From glibc 2.32.
}
#pragma GCC visibility pop

namespace pinmalloc::heap {

static constinit bool holds_stdio = false;

// Among several threads fork takes stdio's lock after this, and a thread may allocate while it
// holds that. So it comes first, as it does before glibc's own malloc.
void before_fork() {
    const bool alone = &__libc_single_threaded != nullptr && __libc_single_threaded != 0;
    if (!alone) _IO_list_lock();
    stop_threads();
    process_heap.before_fork();
    holds_stdio = !alone;
}

void after_fork_in_parent() {
    const bool held_stdio = holds_stdio;
    process_heap.after_fork_in_parent();
    resume_threads();
    if (held_stdio) _IO_list_unlock();
}

void after_fork_in_child() {
    process_heap.after_fork_in_child();
    forget_other_threads(current_cache());
    if (holds_stdio) _IO_list_resetlock();
}

}  // namespace pinmalloc::heap
