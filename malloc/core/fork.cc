#include "malloc/core/fork.h"

#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {

void before_fork() {
    stop_threads();
    process_heap.before_fork();
}

void after_fork_in_parent() {
    process_heap.after_fork_in_parent();
    resume_threads();
}

void after_fork_in_child() {
    process_heap.after_fork_in_child();
    forget_other_threads(current_cache());
}

}  // namespace pinmalloc::heap
