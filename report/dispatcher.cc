#include "report/dispatcher.h"

#include <atomic>

#include "base/attributes.h"
#include "base/message.h"
#include "base/tally.h"

namespace pinmalloc::hooks {
namespace {

struct ThreadState {
    unsigned deferrals = 0;
    Range already_reported;
};
PINMALLOC_THREAD_LOCAL ThreadState this_thread;

constinit std::atomic<std::size_t> reports{0};
constinit std::atomic<Bytes> reported_bytes{0};

// Handlers run in this scope: the caller must not notice them, and their own releases are news.
struct InHandlers {
    KeepErrno keep_errno;
    NoCancellation no_cancellation;
    AlreadyReported nothing{Range{}};
    Stopwatch stopwatch{process_tally.handler_nanoseconds};
};

}  // namespace

Report::Report(Range range) : range_(range), audience_(Audience::now()) {
    if (audience_.empty()) return;
    reports.fetch_add(1, std::memory_order_relaxed);
    reported_bytes.fetch_add(range.size(), std::memory_order_relaxed);
    const InHandlers in_handlers;
    audience_.tell_before(range);
}

Report::~Report() {
    if (audience_.empty()) return;
    const InHandlers in_handlers;
    audience_.tell_after(range_);
}

AlreadyReported::AlreadyReported(Range range)
    : outer_(std::exchange(this_thread.already_reported, range)) {}

AlreadyReported::~AlreadyReported() { this_thread.already_reported = outer_; }

bool AlreadyReported::covers(Range range) { return this_thread.already_reported.contains(range); }

bool heap_may_release() { return !gate::this_thread_is_inside() && this_thread.deferrals == 0; }

void defer_begin() { ++this_thread.deferrals; }

void defer_end() {
    if (this_thread.deferrals == 0) {
        warn("pinmalloc_defer_end() without a pinmalloc_defer_begin() on this thread; ignored");
        return;
    }
    --this_thread.deferrals;
}

ReportCounts report_counts() { return {reports, reported_bytes}; }

}  // namespace pinmalloc::hooks
