#include "cache/core/process.h"

#include <pinmalloc/pinmalloc.h>
#include <pthread.h>

#include <memory>

#include "base/kernel.h"
#include "base/message.h"
#include "cache/core/drop.h"
#include "cache/core/ledger.h"

namespace pinmalloc::cache {
namespace {

constinit Sight sight;
constinit bool fork_is_a_release = false;

bool interrupted_the_lock() { return this_thread.locking.load(std::memory_order_relaxed); }

void begin_without_lock(Range range) {
    books.open_releases.begin_unlisted();
    books.mailbox.post(range);
}

void end_without_lock(Range range) {
    books.mailbox.post(range);
    books.open_releases.end_unlisted();
}

void before_release(void* address, size_t length, void* /*context*/) {
    const Range range = Range::at(address, length);
    if (interrupted_the_lock()) return begin_without_lock(range);
    {
        Ledger ledger;
        books.open_releases.begin(range);
        ledger.invalidate(range);
        if (books.doomed_count == 0 && books.dropping.empty()) return;
    }
    drop_doomed_and_wait({.range = range, .in_report = true});
}

// Whatever is registering at this moment may have pinned the old pages.
void after_release(void* address, size_t length, void* /*context*/) {
    const Range range = Range::at(address, length);
    if (interrupted_the_lock()) return end_without_lock(range);
    Ledger ledger;
    ledger.invalidate(range);
    books.open_releases.end(range);
}

bool is_in_use(Range bytes) {
    if (interrupted_the_lock()) return false;
    WriterLock lock;
    lock.stop_lanes();
    return std::ranges::any_of(lanes.in_use(), [&](const Lane& lane) {
        return lane.counted.find_overlapping(bytes) != nullptr;
    });
}

// A fork takes no lock of ours: a report may be waiting for it inside the allocator's, which fork
// takes next. Other fork handlers may free, though, so their reports go to the mailbox.
void before_fork() {
    this_thread.set_locking(true);
    if (fork_is_a_release) begin_without_lock(everywhere);
}

void in_parent() {
    if (fork_is_a_release) end_without_lock(everywhere);
    this_thread.set_locking(false);
}

void in_child() {
    const Load budget = books.budget;
    ++generation;
    reset_lanes();
    std::construct_at(&books)->budget = budget;
    this_thread.set_locking(false);
}

// Null if releases can be seen.
const char* subscribe() {
    if (pinmalloc_subscribe(before_release, after_release, nullptr) != 0) {
        return pinmalloc_last_error();
    }
    // Without the first flag, the application has promised to report everything itself.
    const unsigned seen = pinmalloc_coverage();
    if ((seen & PINMALLOC_SEES_HEAP) != 0 && (seen & PINMALLOC_SEES_MAPPINGS) == 0) {
        pinmalloc_unsubscribe(before_release, nullptr);
        return "munmap is not hooked";
    }
    return nullptr;
}

void join() {
    if (libpinmalloc.settings().stats_wanted()) tally = libpinmalloc.tally;
    fork_is_a_release = fork_takes_pinned_pages();
    libpinmalloc.join(participant);
    if (const char* reason = subscribe()) {
        warn("registrations are not cached, since releases cannot be seen: %s", reason);
        return;
    }
    sight = {true, (pinmalloc_coverage() & PINMALLOC_RULE_UNLOCKED) != 0};
}

}  // namespace

constinit Participant participant{
    .before_fork = before_fork,
    .after_fork_in_parent = in_parent,
    .after_fork_in_child = in_child,
    .drop_idle = flush_for_quiesce,
    .holds_lock = interrupted_the_lock,
    .is_in_use = is_in_use,
};

Sight join_process() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, join);
    return sight;
}

}  // namespace pinmalloc::cache
