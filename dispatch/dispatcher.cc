#include "dispatch/dispatcher.h"

#include <atomic>

#include "base/attributes.h"
#include "base/message.h"
#include "base/tally.h"
#include "dispatch/thread_record.h"

namespace pinmalloc {
namespace {

PINMALLOC_THREAD_LOCAL unsigned deferrals = 0;

// Handlers run in this scope: the caller must not notice them, and their own releases are news.
struct InHandlers {
    KeepErrno keep_errno;
    NoCancellation no_cancellation;
    AlreadyReported nothing{Range{}};
    Stopwatch stopwatch{process_tally.handler_nanoseconds};
};

// Only this thread writes the counter. A signal handler's report may go uncounted.
void add(std::atomic<std::size_t>& counter, std::size_t more) {
    counter.store(counter.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
}

}  // namespace

Report::Report(Range range, Whom whom) : range_(range) {
    told_up_to_ = newest_subscriber();
    if (!anyone_subscribed()) return;
    add(section_.record.reports, 1);
    add(section_.record.reported_bytes, range.size());
    const InHandlers in_handlers;
    tells_after_ = tell_before(range, {1, told_up_to_}, whom, section_.record);
    if (told_up_to_ != newest_subscriber()) tell_newcomers(whom);  // Handlers can take long.
}

// Whoever has subscribed since may have pinned the old pages. It is too late for rule 1, but not
// for a cache that keeps rule 3.
Report::~Report() {
    if (tells_after_ || told_up_to_ != newest_subscriber()) tell_of_end();
}

[[gnu::noinline]] void Report::tell_of_end() {
    const InHandlers in_handlers;
    tell_newcomers(Whom::those_with_after);
    tell_after(range_, {1, told_up_to_}, section_.record);
}

void Report::tell_newcomers(Whom whom) {
    const Serials newcomers{told_up_to_ + 1, newest_subscriber()};
    if (newcomers.newest == told_up_to_) return;
    told_up_to_ = newcomers.newest;
    tells_after_ |= tell_before(range_, newcomers, whom, section_.record);
}

[[gnu::used]] PINMALLOC_THREAD_LOCAL Range AlreadyReported::innermost_;

bool heap_may_release() {
    return !gate::this_thread_is_inside() && deferrals == 0 && !is_watching(Watcher::checkpoint);
}

void defer_begin() { ++deferrals; }

void defer_end() {
    if (deferrals == 0) {
        warn("pinmalloc_defer_end() without a pinmalloc_defer_begin() on this thread; ignored");
        return;
    }
    --deferrals;
}

ReportCounts report_counts() {
    ReportCounts counts{};
    thread_records.for_each([&](const ThreadRecord& record) {
        counts.reports += record.reports;
        counts.bytes += record.reported_bytes;
    });
    return counts;
}

}  // namespace pinmalloc
