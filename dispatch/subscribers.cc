#include "dispatch/subscribers.h"

#include "base/clock.h"
#include "dispatch/handler_table.h"

namespace pinmalloc {
namespace {

constexpr unsigned releases = Audience{}.events;

void publish(unsigned events) { set_watching(Watcher::handlers, events != 0); }

constinit HandlerTable<Subscriber, most_subscribers, 0, publish> table;

// Each side counts itself, and then reads the other's count. So either an Unwatched sees the
// newcomer and is false, or the newcomer sees it and waits.
constinit std::atomic<int> unwatched{0};
constinit std::atomic<int> newcomers{0};
PINMALLOC_THREAD_LOCAL std::uint8_t own_unwatched = 0;

auto same_as(const Subscriber& one) {
    return [&one](const Subscriber& other) {
        return one.before == other.before && (one.classic || one.context == other.context);
    };
}

Audience audience(Serials serials) { return {.newest = serials.newest, .oldest = serials.oldest}; }

inline void tell(const Subscriber& subscriber, pinmalloc_handler_t* function, Range range) {
    if (function == nullptr || (range.empty() && !subscriber.classic)) return;
    const Range told = subscriber.classic ? range : range.whole_pages();
    function(told.pointer(), told.size(), subscriber.context);
}

}  // namespace

Failure subscribe(const Subscriber& subscriber) {
    own_record();  // Maps room for the first threads' records now, rather than in a report.
    ++newcomers;
    poll_until([] { return unwatched <= own_unwatched; });
    const int error = table.add(subscriber, releases, 0, thread_records, same_as(subscriber));
    --newcomers;
    switch (error) {
        case 0: return {};
        case ENOSPC: return {ENOSPC, "64 handlers are subscribed, which is the limit"};
        default:
            return {EEXIST, subscriber.classic
                                ? "a free-handler is already registered; register NULL first"
                                : "this handler is already subscribed with this context"};
    }
}

Unwatched::Unwatched() : holds_(!anyone_watches()) {
    if (!holds_) return;
    ++own_unwatched;
    ++unwatched;
    holds_ = newcomers == 0 && !anyone_watches();
    if (!holds_) --unwatched, --own_unwatched;
}

Unwatched::~Unwatched() {
    if (holds_) --unwatched, --own_unwatched;
}

Failure unsubscribe(const Subscriber& subscriber) {
    if (table.remove(releases, thread_records, current_record(), same_as(subscriber))) return {};
    return {ENOENT, "this handler is not subscribed with this context"};
}

std::uint64_t newest_subscriber() { return table.newest(); }

bool tell_before(Range range, Serials serials, Whom whom, ThreadRecord& own) {
    bool any_after = false;
    table.for_each(audience(serials), own, [&](const Subscriber& subscriber) {
        if (whom == Whom::not_classic && subscriber.classic) return;
        if (whom == Whom::those_with_after && subscriber.after == nullptr) return;
        any_after |= subscriber.after != nullptr;
        tell(subscriber, subscriber.before, range);
    });
    return any_after;
}

void tell_after(Range range, Serials serials, ThreadRecord& own) {
    table.for_each(audience(serials), own, [&](const Subscriber& subscriber) {
        tell(subscriber, subscriber.after, range);
    });
}

void unlock_subscribers_in_child() {
    table.after_fork_in_child();
    unwatched = own_unwatched;
    newcomers = 0;
}

}  // namespace pinmalloc
