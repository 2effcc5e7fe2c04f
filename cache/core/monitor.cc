#include "cache/core/monitor.h"

#include <pinmalloc/pinmalloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "base/maps_query.h"
#include "base/message.h"
#include "base/userfaultfd.h"
#include "cache/core/process.h"
#include "cache/core/registry.h"
#include "cache/core/side_thread.h"

namespace pinmalloc::cache::monitor {
namespace {

using namespace std::chrono_literals;

constexpr Time longest_discard = 1s;
constexpr Time longest_change = 2s;
constexpr Time longest_last_wait = 100ms;
constexpr Time longest_backlog = 1ms;  // To register again would take no longer.

// Only the thread that has set `starting` or `stopping` goes on from there.
enum class Status { stopped, starting, running, stopping, absent };

// Only the monitor writes these. While one is in force it only grows.
struct Discard {
    Published<Address> begin;
    Published<Address> end;
    Published<Time> until;
};

constinit std::atomic<Status> status{Status::stopped};
constinit std::atomic<unsigned> turns{0};  // Odd while the monitor is busy.
constinit std::array<Discard, 16> discards;
constinit Published<int> file{-1};
constinit Published<ino_t> inode;
constinit Published<bool> can_ask_what_is_watched;
// The program's own seccomp filter may kill for any of our calls, even for those that try it out.
constinit Published<bool> yields_to_filter;
constinit Published<long> unsharing;  // The thread's answer to its starter: 0 or -errno.
// A watched page. To discard it wakes the thread, even if the program has closed the descriptor.
constinit Range doorbell;

bool is_strict() { return libpinmalloc.settings().cache_userfaultfd == Switch::on; }

ino_t inode_behind_file() {
    struct stat found {};
    return kernel(SYS_fstat, int{file}, &found) == 0 ? found.st_ino : 0;
}

// The program may close any descriptor, or put another file in its place.
bool has_file() { return file >= 0 && inode_behind_file() == inode; }

void close_file() {
    if (has_file()) kernel(SYS_close, int{file});
    file = -1;
}

bool is_changing(Status state) { return state == Status::starting || state == Status::stopping; }

// The wait has a limit, since libc starts and joins a thread under locks that our caller may hold.
Status settled_status() {
    if (is_changing(status))
        poll_until([] { return !is_changing(status); }, now() + longest_change);
    return status;
}

// Asks for what only shared memory can do. ENOENT says that the pages are not in one mapping that
// some userfaultfd watches, and EINVAL that they are. Ask only of what the hooks watch.
long ask_whether_watched(Range pages) {
    std::array<std::uint64_t, 4> request{pages.begin, pages.size()};
    return kernel(SYS_ioctl, int{file}, uffdio_continue_request, request.data());
}

bool is_watched(Range pages) {
    return can_ask_what_is_watched && ask_whether_watched(pages) == -EINVAL;
}

// Some kernels would as readily end another userfaultfd's watch, so each piece is first made ours.
void unwatch(Range range) {
    for_each_mapping_in(range, [&](const Mapping& each) {
        const Range piece = each.range.intersection(range);
        const uffdio_range pages{piece.begin, piece.size()};
        if (watch_through(file, piece)) kernel(SYS_ioctl, int{file}, UFFDIO_UNREGISTER, &pages);
    });
}

// The kernel answers EAGAIN from the start of a release until its event has been read, and
// otherwise EFAULT, for the argument. Any other answer means that the program has closed the
// descriptor.
long ask_for_unread_events() { return kernel(SYS_ioctl, int{file}, UFFDIO_WRITEPROTECT, 0); }

void note_discard(Range range) {
    Discard& discard = discards[turns / 2 % discards.size()];
    const Time time = now();
    if (time < Time{discard.until}) range = range.hull({discard.begin, discard.end});
    discard.begin = range.begin;
    discard.end = range.end;
    discard.until = time + longest_discard;
}

// Returns its range, which is empty if there was none.
Range take_one_event() {
    // Now, while its thread still sleeps, a release that the hooks have seen is open.
    std::array<Range, 16> reported{};
    sample_open_releases(reported);
    uffd_msg event{};
    if (kernel(SYS_read, int{file}, &event, sizeof event) != sizeof event) return {};
    const Range range = event.event == UFFD_EVENT_REMAP
                            ? Range::at(event.arg.remap.from, event.arg.remap.len)
                            : Range{event.arg.remove.start, event.arg.remove.end};
    // A release of everything stands for a fork or a lost flag, and may end before this one does.
    const auto explains = [&](Range open) {
        return open.contains(range) && !open.contains(all_addresses);
    };
    if (event.event == UFFD_EVENT_REMOVE && std::ranges::none_of(reported, explains))
        note_discard(range);
    if (registry.may_overlap(range, {State::registering, State::cached})) {
        registry.post_release(range);
    }
    return range;
}

void* run(void* /*unused*/) {
    pinmalloc_defer_begin();  // For good: a handler would find none of the program's descriptors.
    // With a table of descriptors of its own, it cannot lose this one, or read the program's.
    const int own_file = file;
    const long unshared = kernel(close_range_call, own_file + 1, ~0U, close_range_unshare);
    if (unshared == 0 && own_file > 0) kernel(close_range_call, 0, own_file - 1, 0);
    pthread_setname_np(pthread_self(), "pinmalloc-uffd");
    unsharing = unshared;
    if (unshared != 0) return nullptr;
    for (Range released; released != doorbell || status != Status::stopping;) {
        pollfd events{own_file, POLLIN, 0};
        kernel(SYS_ppoll, &events, 1, 0, 0);
        ++turns;
        notices.pending |= Notices::monitor_busy;
        released = take_one_event();
        notices.pending &= ~Notices::monitor_busy;
        ++turns;
    }
    // Closing is not enough while a child that ran no fork handler has the descriptor too.
    unwatch(everywhere);
    poll_until([] { return take_one_event(), ask_for_unread_events() != -EAGAIN; },
               now() + longest_last_wait);
    kernel(SYS_close, own_file);
    return nullptr;
}

void wait_for_end_of_turn() {
    const unsigned turn = turns;
    if (turn % 2 != 0) poll_until([&] { return turns != turn; });
}

// Returns 0 or an errno value.
int start_thread() {
    if (doorbell.begin == 0) doorbell = Range::at(map_sparse(page_size()), page_size());
    can_ask_what_is_watched = ask_whether_watched(doorbell) == -ENOENT;
    if (doorbell.begin == 0 || !watch_through(file, doorbell)) return ENOMEM;
    constexpr long unanswered = 1;
    unsharing = unanswered;
    if (const int error = side_thread::start(run, stop)) return error;
    poll_until([] { return unsharing != unanswered; });
    if (unsharing != 0) side_thread::join();
    return static_cast<int>(-unsharing);
}

Failure open_and_start() {
    if (libpinmalloc.is_watching(Watcher::dmtcp)) return {ENOTSUP, "DMTCP cannot save it"};
    const Userfaultfd opened = is_strict() ? open_userfaultfd() : open_userfaultfd_warily();
    if (opened.file < 0) return {-opened.file, opened.refused};
    file = opened.file;
    inode = inode_behind_file();
    const int error = start_thread();
    if (error == 0) return {};
    close_file();
    return {error, "its thread cannot start"};
}

// Whole mappings, since registering part of one would split it, and mremap refuses a split range.
// One at a time: a static array may begin in its object's file, which older kernels refuse.
Cover watch_mappings(Range pages) {
    Address watched_up_to = pages.begin;
    bool private_and_anonymous = true;
    for_each_mapping_in(pages, [&](const Mapping& each) {
        if (watch_through(file, each.range) && each.range.contains(watched_up_to))
            watched_up_to = each.range.end;
        private_and_anonymous &= each.inode == 0 && each.device == 0;  // Shared memory has a file.
    });
    if (watched_up_to < pages.end) return Cover::refused;
    return private_and_anonymous ? Cover::whole : Cover::partial;
}

void stop_and_withdraw(Range entries) {
    notice_unannounced_fork();
    const NoCancellation no_cancellation;
    Status running = Status::running;
    if (settled_status() != running || !status.compare_exchange_strong(running, Status::stopping)) {
        return;
    }
    if (!entries.empty()) registry.post_release(entries);
    kernel(SYS_munlock, doorbell.begin, doorbell.size());  // Locked pages cannot be discarded.
    kernel(SYS_madvise, doorbell.begin, doorbell.size(), MADV_DONTNEED);
    side_thread::join();
    close_file();
    notices.pending &= ~Notices::monitored;
    status = Status::stopped;
}

}  // namespace

void start() {
    if (status == Status::absent || yields_to_filter) return;
    const KeepErrno keep_errno;
    const bool wanted = libpinmalloc.settings().cache_userfaultfd != Switch::off &&
                        sees_releases() && side_thread::keep();
    Status stopped = Status::stopped;
    if (status != stopped || !status.compare_exchange_strong(stopped, Status::starting)) return;
    // A quiesce sets this, and then stops the monitor.
    if (participant.keep_nothing) return status.store(Status::stopped);
    if (!wanted) return status.store(Status::absent);
    const Failure failure = open_and_start();
    if (is_strict() && failure) {
        warn("PINMALLOC_CACHE_USERFAULTFD has no effect, since %s: %s", failure.reason,
             strerror(failure.code));
    }
    if (is_strict() && !failure) notices.pending |= Notices::monitored;
    status = failure ? Status::absent : Status::running;
}

void stop() { stop_and_withdraw(all_addresses); }

// The child's mappings are registered with nobody. Its first miss starts a monitor of its own.
void forget_in_child() {
    close_file();
    side_thread::forget_in_child();
    turns = 0;
    notices.pending &= ~(Notices::monitor_busy | Notices::monitored);
    if (status != Status::absent) status = Status::stopped;
}

Cover cover(Range range) {
    if (yields_to_filter) return Cover::partial;
    start();
    const Status settled = settled_status();
    if (settled == Status::absent) return Cover::partial;
    if (settled != Status::running) return Cover::refused;
    const Range pages = range.whole_pages();
    if (!is_strict() && (!libpinmalloc.is_watched(pages) || is_watched(pages)))
        return Cover::partial;
    if (!has_file())
        return stop(), Cover::refused;  // That disturbs the entry, so it is tried again.
    const Cover watched = watch_mappings(pages);
    // By default the hooks do without us where the kernel or another monitor is in the way.
    return is_strict() ? watched : Cover::partial;
}

void step_aside(Range range) {
    if (settled_status() != Status::running) return;
    if (!has_file()) return stop();
    unwatch(range);
    registry.post_release(range);
}

void follow_neighbours(Range mapping) {
    if (status != Status::running || yields_to_filter) return;
    const auto is_ours = [](Address page) {
        const Range neighbour = Range::at(page, page_size());
        return libpinmalloc.is_watched(neighbour) && is_watched(neighbour);
    };
    if ((is_ours(mapping.begin - page_size()) || is_ours(mapping.end)) && has_file()) {
        watch_through(file, mapping);
    }
}

// The entries stay: by default the hooks watch them all.
void note_own_filter(bool reaches_other_threads) {
    if (is_strict()) return;
    yields_to_filter = true;
    if (reaches_other_threads) stop_and_withdraw({});
}

bool may_have_unread_event() { return ask_for_unread_events() != -EFAULT; }

// An event can stay unread for any time: its thread may be stopped, or waiting for another monitor.
void catch_up(Range range) {
    if (status != Status::running) return;
    if (is_strict()) {
        long answer = 0;
        poll_until([&] { return (answer = ask_for_unread_events()) != -EAGAIN; },
                   now() + longest_backlog);
        if (answer != -EFAULT) registry.post_release(range);
    }
    wait_for_end_of_turn();
}

bool may_be_discarding(Range range) {
    if (status != Status::running) return false;
    wait_for_end_of_turn();
    const Time time = now();
    return std::ranges::any_of(discards, [&](const Discard& discard) {
        return time < Time{discard.until} && range.overlaps({discard.begin, discard.end});
    });
}

}  // namespace pinmalloc::cache::monitor
