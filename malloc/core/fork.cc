#include "malloc/core/fork.h"

#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

#pragma GCC visibility push(default)
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
}
#pragma GCC visibility pop

namespace pinmalloc::heap {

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

}  // namespace pinmalloc::heap
