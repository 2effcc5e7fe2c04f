#include "cache/core/process.h"

#include <pinmalloc/pinmalloc.h>
#include <pthread.h>

#include "base/kernel.h"
#include "base/message.h"
#include "cache/core/drop.h"
#include "cache/core/monitor.h"
#include "cache/core/side_thread.h"

namespace pinmalloc::cache {
namespace {

constexpr unsigned needed_to_keep = PINMALLOC_SEES_HEAP | PINMALLOC_SEES_MAPPINGS;

constinit std::atomic<bool> subscribed{false};
constinit std::atomic<unsigned> relied_on{0};  // Those of the flags above that held at first.
constinit std::atomic<bool> lost_sight{false};
// A flag that is dropped comes with a report of the whole address space.
constinit std::atomic<unsigned> reports_of_everything{0};
constinit std::atomic<unsigned> reports_before_last_look{0};
constinit std::atomic<bool> reports_are_unlocked{false};
constinit bool fork_is_a_release = false;
constinit std::uint16_t last_generation = 0;  // Unlike `generation`, a child inherits it.

bool holds_lock() { return !held_locks.empty(); }

// A signal handler may have interrupted the lock's holder, or a fork that has yet to reset it.
bool may_lock() { return !holds_lock() && !this_thread.forking; }

void before_release(void* address, size_t length, void* /*context*/) {
    notice_unannounced_fork();
    Range range = Range::at(address, length);
    if (range.contains(everywhere)) range = all_addresses, ++reports_of_everything;
    open_release(range);
    if (!registry.may_overlap(
            range, {State::registering, State::cached, State::doomed, State::dropping})) {
        return;
    }
    if (!may_lock()) return registry.post_release(range);
    {
        const RegistryLock lock;
        registry.invalidate(range);
    }
    drop_doomed_and_wait({.range = range, .in_report = true});
}

// Whatever is registering at this moment may have pinned the old pages. It would not be kept, but
// its caller is better served by another try.
void after_release(void* address, size_t length, void* /*context*/) {
    const Range range = Range::at(address, length);
    if (may_lock() && registry.may_overlap(range, {State::registering})) {
        const RegistryLock lock;
        registry.invalidate(range);
    }
    close_release();
}

bool is_in_use(Range bytes) {
    if (!may_lock() || !registry.may_overlap(bytes, {State::cached, State::retired})) return false;
    const RegistryLock lock;
    return (registry.in(State::retired).first_overlapping(bytes) != nullptr ||
            registry.in(State::cached).first_overlapping(bytes, looks_held) != nullptr) &&
           !find_held_bytes(bytes, nullptr).empty();
}

// After ibv_fork_init a child lacks every registered page, and with an idle one it would lack the
// blocks that the heap has since put there. This comes before any allocator takes its locks.
void drop_idle_before_fork() {
    if (libpinmalloc.hides_pages_from_children()) flush(nullptr);
}

// A fork takes no lock of ours: a report may be waiting for it inside the allocator's, which fork
// takes next.
void before_fork() {
    notice_unannounced_fork();
    this_thread.forking = true;
    if (!fork_is_a_release) return;
    open_release(all_addresses);
    registry.post_release(all_addresses);
}

void in_parent() {
    if (fork_is_a_release) close_release();
    this_thread.forking = false;
}

void begin_generation() {
    if (++last_generation == 0) ++last_generation;
    generation = last_generation;
}

// The lock's next holder forgets the entries.
void in_child() {
    begin_generation();
    RegistryLock::reset_in_child();
    forget_slots_in_child();
    monitor::forget_in_child();
    this_thread.forking = false;
}

// Null if releases can be seen. A child that was forked in the middle of this comes here again.
const char* subscribe() {
    if (pinmalloc_subscribe(before_release, after_release, nullptr) != 0 && errno != EEXIST) {
        return pinmalloc_last_error();
    }
    // Without the first flag, the application has promised to report everything itself.
    const unsigned seen = pinmalloc_coverage();
    relied_on = seen & needed_to_keep;
    if ((seen & PINMALLOC_SEES_HEAP) != 0 && (seen & PINMALLOC_SEES_MAPPINGS) == 0) {
        pinmalloc_unsubscribe(before_release, nullptr);
        return "munmap is not hooked";
    }
    return nullptr;
}

void look_at_coverage() {
    const unsigned reports = reports_of_everything;
    const unsigned coverage = pinmalloc_coverage();
    reports_are_unlocked = (coverage & PINMALLOC_RULE_UNLOCKED) != 0;
    if ((relied_on & ~coverage) != 0 && !lost_sight.exchange(true)) {
        warn("registrations are no longer cached, since some releases can no longer be seen");
    }
    reports_before_last_look = reports;
}

void join() {
    generation_page.arm();
    begin_generation();
    pthread_atfork(drop_idle_before_fork, nullptr, nullptr);
    if (libpinmalloc.settings().counts_wanted()) tally = libpinmalloc.tally;
    fork_is_a_release = fork_takes_pinned_pages();
    prepare_slots();
    libpinmalloc.join(participant);
    if (const char* reason = subscribe()) {
        warn("registrations are not cached, since releases cannot be seen: %s", reason);
        return;
    }
    look_at_coverage();
    subscribed = true;
}

}  // namespace

constinit Participant participant{
    .before_fork = before_fork,
    .after_fork_in_parent = in_parent,
    .after_fork_in_child = in_child,
    .after_nested_fork_in_child = in_child,
    .drop_idle =
        [] {
            flush_for_quiesce();
            monitor::stop();
        },
    .trim = [] { return shrink_pools.load()(nullptr); },
    // Not all_addresses, which spares the pools.
    .after_restart = [] { registry.post_release(everywhere); },
    .holds_lock = holds_lock,
    .is_registered = [](Range pages) { return registry.may_overlap(pages, {State::cached}); },
    .is_in_use = is_in_use,
    .step_aside = [](Range range) { notice_unannounced_fork(), monitor::step_aside(range); },
    .after_placed_mapping =
        [](Range range) { notice_unannounced_fork(), monitor::follow_neighbours(range); },
    .note_own_filter = monitor::note_own_filter,
    .before_raw_exit = side_thread::before_raw_exit,
};

void join_process() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    notice_unannounced_fork();
    pthread_once(&once, join);
}

void notice_unannounced_fork() {
    if (generation == 0 && last_generation != 0) in_child();
}

bool sees_releases() {
    if (!subscribed) return false;
    if (reports_before_last_look != reports_of_everything) look_at_coverage();
    return !lost_sight;
}

bool drops_in_reports(const Cache& cache) {
    const unsigned flags = cache.device.backend.flags;
    return (flags & PINMALLOC_BACKEND_DEFERRED) == 0 &&
           (reports_are_unlocked || (flags & PINMALLOC_BACKEND_SIGNAL_SAFE) != 0);
}

}  // namespace pinmalloc::cache
