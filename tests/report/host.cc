// Stands in for runtime/process.cc, where report/ is linked as plain objects.
#include <pthread.h>

#include "report/gate.h"
#include "report/participants.h"
#include "report/quiesce.h"
#include "report/subscribers.h"
#include "report/thread_record.h"

using namespace pinmalloc;

namespace {

void before_fork() {
    for_each_participant([](Participant& each) { each.before_fork(); });
}

void in_parent() {
    for_each_participant([](Participant& each) { each.after_fork_in_parent(); });
}

void in_child() {
    free_other_threads_records();
    unlock_subscribers_in_child();
    forget_others_quiesce();
    for_each_participant([](Participant& each) { each.after_fork_in_child(); });
}

[[gnu::constructor]] void start() {
    gate::look_for_dmtcp();
    pthread_atfork(before_fork, in_parent, in_child);
}

}  // namespace
