#include "malloc/core/fork.h"

#include "base/only_thread.h"
#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {

// Nobody else can be at work in a process with one thread, and each page that a lock is in would be
// copied for both sides.
static constinit bool is_locked = false;

void before_fork() {
    if (is_only_thread()) return;
    stop_threads();
    process_heap.before_fork();
    is_locked = true;
}

void after_fork_in_parent() {
    if (!is_locked) return;
    is_locked = false;
    process_heap.after_fork_in_parent();
    resume_threads();
}

void after_fork_in_child() {
    if (is_locked) {
        is_locked = false;
        process_heap.unlock_in_child();
        forget_other_threads(current_cache());
    }
    process_heap.after_fork_in_child();
    if (ThreadCache* own = current_cache()) {
        own->lifeline.reset();
        own->lifeline.try_hold();
    }
}

}  // namespace pinmalloc::heap
