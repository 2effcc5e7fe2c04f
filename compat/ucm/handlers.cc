#include "compat/ucm/handlers.h"

#include "dispatch/handler_table.h"
#include "runtime/private_table.h"

namespace pinmalloc::ucm {
namespace {

struct Handler {
    Callback* callback;
    void* argument;
};

constinit std::atomic<unsigned> wanted{0};

void publish(unsigned events) { wanted = events; }

constinit HandlerTable<Handler, most_event_handlers, most_subscribers, publish> table;
constinit Participant participant{.after_fork_in_child = [] { table.after_fork_in_child(); }};

void join_process() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { libpinmalloc.join(participant); });
}

}  // namespace

Status add_handler(Events events, int priority, Callback* callback, void* argument) {
    join_process();
    const int error = table.add({callback, argument}, events, priority,
                                *libpinmalloc.thread_records, [](const Handler&) { return false; });
    return error == 0 ? Status::ok : Status::exceeds_limit;
}

void remove_handler(Events events, Callback* callback, void* argument) {
    join_process();
    table.remove(events, *libpinmalloc.thread_records, libpinmalloc.current_record(),
                 [&](const Handler& handler) {
                     return handler.callback == callback && handler.argument == argument;
                 });
}

bool anyone_wants(Events events) { return (wanted & events) != 0; }

void dispatch(Events type, Event& event, Priorities priorities) {
    if (!anyone_wants(type)) return;
    const KeepErrno keep_errno;
    const NoCancellation no_cancellation;
    const LibrarySection section("a handler of UCX's memory events");
    table.for_each(
        {unsigned(type), table.newest(), priorities.lowest, priorities.highest}, section.record,
        [&](const Handler& handler) { handler.callback(type, &event, handler.argument); });
}

void dispatch(Events type, Range range) {
    Event event{.range = {range.pointer(), range.size()}};
    dispatch(type, event, {INT_MIN, INT_MAX});
}

}  // namespace pinmalloc::ucm
