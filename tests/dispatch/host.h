// Stands in for runtime/process.cc, where dispatch/ is linked as plain objects.
#pragma once

#include <pthread.h>

#include "dispatch/fork_turns.h"
#include "dispatch/gate.h"
#include "dispatch/quiesce.h"
#include "dispatch/subscribers.h"
#include "dispatch/thread_record.h"

namespace pinmalloc::plain_host {

inline thread_local ForkTurns turns;

inline void before_fork() { turns.before_fork(); }

inline void in_parent() { turns.after_fork_in_parent(); }

inline void in_child() {
    free_other_threads_records();
    unlock_subscribers_in_child();
    forget_others_quiesce();
    turns.after_fork_in_child();
}

inline const bool started = [] {
    gate::look_for_dmtcp();
    return pthread_atfork(before_fork, in_parent, in_child) == 0;
}();

}  // namespace pinmalloc::plain_host
