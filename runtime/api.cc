// <pinmalloc/pinmalloc.h>, and the private table.
#include <pinmalloc/pinmalloc.h>

#include "base/attributes.h"
#include "dispatch/dispatcher.h"
#include "dispatch/last_error.h"
#include "dispatch/quiesce.h"
#include "elf/image.h"
#include "hooks/calls/effects.h"
#include "hooks/calls/mappings.h"
#include "hooks/interpose/threads.h"
#include "hooks/relocate/redirect.h"
#include "insight/statistics/counters.h"
#include "insight/statistics/statistics.h"
#include "runtime/compat.h"
#include "runtime/memory_manager.h"
#include "runtime/private_table.h"
#include "runtime/self_test.h"
#include "runtime/watching.h"

using namespace pinmalloc;

PINMALLOC_EXPORT int pinmalloc_subscribe(pinmalloc_handler_t* before, pinmalloc_handler_t* after,
                                         void* context) {
    if (before == nullptr) return to_status({EINVAL, "the handler is NULL"});
    return to_status(runtime::watch_and_subscribe({before, after, context}));
}

PINMALLOC_EXPORT int pinmalloc_unsubscribe(pinmalloc_handler_t* before, void* context) {
    return to_status(unsubscribe({.before = before, .context = context}));
}

PINMALLOC_EXPORT void pinmalloc_defer_begin() { defer_begin(); }

PINMALLOC_EXPORT void pinmalloc_defer_end() { defer_end(); }

PINMALLOC_EXPORT int pinmalloc_quiesce(int limit_ms) { return to_status(quiesce(limit_ms)); }

PINMALLOC_EXPORT int pinmalloc_resume() { return to_status(resume()); }

PINMALLOC_EXPORT const char* pinmalloc_last_error() { return last_reason(); }

PINMALLOC_EXPORT unsigned pinmalloc_coverage() { return runtime::coverage(); }

PINMALLOC_EXPORT int pinmalloc_self_test(unsigned flags) {
    return to_status(runtime::self_test(flags));
}

PINMALLOC_EXPORT int pinmalloc_redirect(const char* symbol, void* replacement, void** original,
                                        const char* const* spared) {
    return to_status(hooks::redirect(symbol, replacement, original, spared));
}

PINMALLOC_EXPORT size_t pinmalloc_counter(pinmalloc_counter_id id) {
    return statistics::counter(id);
}

PINMALLOC_EXPORT int pinmalloc_write_profile(const char* path) {
    return to_status(statistics::write_snapshot(path));
}

static int intercept(hooks::Interceptor* interceptor) {
    if (const Failure failure = runtime::start_watching()) return to_status(failure);
    hooks::Interceptor* held = nullptr;
    if (hooks::interceptor.compare_exchange_strong(held, interceptor) || held == interceptor)
        return 0;
    return to_status({EEXIST, "another library already intercepts the memory calls"});
}

// A thread that started before the first subscription has not recorded its stack.
static bool is_watched(Range range) {
    // A cache that was made since the checkpoint began has not heard of it.
    if (is_watching(Watcher::checkpoint)) return false;
    if (hooks::is_watched(range)) return true;
    hooks::record_own_stack();
    return hooks::is_watched(range);
}

constinit const PrivateTable pinmalloc::libpinmalloc{
    .join =
        [](Participant& participant) {
            elf::keep_loaded(&participant);
            join(participant);
        },
    .enter_gate = gate::enter,
    .leave_gate = gate::leave,
    .own_record = own_record,
    .current_record = current_record,
    .thread_records = &thread_records,
    .explain = explain,
    .to_status = to_status,
    .settings = settings,
    .tally = &process_tally,
    .intercept = intercept,
    .is_watched = is_watched,
    .is_watching = is_watching,
    .hides_pages_from_children = hooks::hides_pages_from_children,
    .pinnable_around = memory_manager::pinnable_around,
    .pools = &heap::pool_calls,
    .listen_for_objects = hooks::listen_for_objects,
    .review_stacks = feeder::review,
};
