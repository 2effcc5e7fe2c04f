#include "tests/cache/standalone.h"

#include "dispatch/gate.h"
#include "dispatch/last_error.h"
#include "dispatch/subscribers.h"
#include "runtime/private_table.h"
#include "tests/dispatch/host.h"

using namespace pinmalloc;

int pinmalloc_subscribe(pinmalloc_handler_t* before, pinmalloc_handler_t* after, void* context) {
    if (test::subscription_fails) return to_status({ENOTSUP, "the allocator is unknown"});
    const Failure failure = subscribe({before, after, context});
    test::once_subscribed();
    return to_status(failure);
}

int pinmalloc_unsubscribe(pinmalloc_handler_t* before, void* context) {
    return to_status(unsubscribe({.before = before, .context = context}));
}

void pinmalloc_defer_begin() {}

unsigned pinmalloc_coverage() { return test::coverage; }

const char* pinmalloc_last_error() { return last_reason(); }

constinit const PrivateTable pinmalloc::libpinmalloc{
    .join = join,
    .enter_gate = gate::enter,
    .leave_gate = gate::leave,
    .own_record = own_record,
    .current_record = current_record,
    .thread_records = &thread_records,
    .explain = explain,
    .to_status = to_status,
    .settings = []() -> const Settings& {
        static constexpr Settings counting{.cache_userfaultfd = Switch::off,
                                           .stats = StatsFormat::on};
        return counting;
    },
    .tally = &process_tally,
    .intercept = nullptr,
    .is_watched = [](Range range) { return !range.overlaps(test::unwatched); },
    .is_watching = is_watching,
    .hides_pages_from_children = [] { return false; },
    .pinnable_around =
        [](Range pages, Range window) {
            return test::heap.contains(pages) ? window.intersection(test::heap) : Range{};
        },
    .pools = &heap::pool_calls,
    .listen_for_objects = nullptr,
    .review_stacks = nullptr,
};
