#include "cache/core/monitor.h"

#include <poll.h>
#include <sys/stat.h>

#include <csignal>
#include <cstring>

#include "base/maps_query.h"
#include "base/message.h"
#include "base/userfaultfd.h"
#include "cache/core/registry.h"

namespace pinmalloc::cache::monitor {
namespace {

using namespace std::chrono_literals;

constexpr Time longest_discard = 1s;
constexpr Time longest_start = 2s;
constexpr Time longest_backlog = 1ms;  // To register again would take no longer.

enum class Status { untried, starting, running, absent };

// Only the monitor writes these. While one is in force it only grows.
struct Discard {
    Published<Address> begin;
    Published<Address> end;
    Published<Time> until;
};

constinit std::atomic<Status> status{Status::untried};
constinit std::atomic<unsigned> turns{0};  // Odd while the monitor is busy.
constinit std::array<Discard, 16> discards;
constinit int file = -1;
constinit ino_t inode = 0;

// The program may close any descriptor, or put another file in its place.
ino_t inode_behind_file() {
    struct stat found {};
    return kernel(SYS_fstat, file, &found) == 0 ? found.st_ino : 0;
}

void note_discard(Range range) {
    Discard& discard = discards[turns / 2 % discards.size()];
    const Time time = now();
    if (time < Time{discard.until}) range = range.hull({discard.begin, discard.end});
    discard.begin = range.begin;
    discard.end = range.end;
    discard.until = time + longest_discard;
}

void take_one_event() {
    // Now, while its thread still sleeps, a release that the hooks have seen is open.
    std::array<Range, 16> reported{};
    sample_open_releases(reported);
    uffd_msg event{};
    if (kernel(SYS_read, file, &event, sizeof event) != sizeof event) return;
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
}

void* run(void* /*unused*/) {
    // With a table of descriptors of its own, it cannot lose this one, or read the program's.
    if (kernel(close_range_call, file + 1, ~0U, close_range_unshare) != 0) {
        status = Status::absent;
        return nullptr;
    }
    if (file > 0) kernel(close_range_call, 0, file - 1, 0);
    pthread_setname_np(pthread_self(), "pinmalloc-uffd");
    notices.pending |= Notices::monitored;
    status = Status::running;
    for (;;) {
        pollfd events{file, POLLIN, 0};
        kernel(SYS_ppoll, &events, 1, 0, 0);
        ++turns;
        notices.pending |= Notices::monitor_busy;
        take_one_event();
        notices.pending &= ~Notices::monitor_busy;
        ++turns;
    }
}

// The kernel answers EAGAIN from the start of a release until its event has been read, and
// otherwise EFAULT, for the argument. Any other answer means that the program has closed the
// descriptor.
long ask_for_unread_events() { return kernel(SYS_ioctl, file, UFFDIO_WRITEPROTECT, 0); }

void wait_for_end_of_turn() {
    const unsigned turn = turns;
    if (turn % 2 != 0) poll_until([&] { return turns != turn; });
}

// It must not get the program's signals. Returns 0 or an errno value.
int start_thread() {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread{};
    const int error = pthread_create(&thread, nullptr, run, nullptr);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error != 0) return error;
    pthread_detach(thread);
    poll_until([] { return status != Status::starting; }, now() + longest_start);
    return status == Status::absent ? ENOTSUP : 0;
}

}  // namespace

void start() {
    Status untried = Status::untried;
    if (!libpinmalloc.settings().cache_userfaultfd || status != untried ||
        !status.compare_exchange_strong(untried, Status::starting)) {
        return;
    }
    const KeepErrno keep_errno;
    const Userfaultfd opened = open_userfaultfd();
    file = opened.file;
    inode = inode_behind_file();
    const int error = file < 0 ? -file : start_thread();
    if (error == 0) return;
    warn("PINMALLOC_CACHE_USERFAULTFD has no effect, since %s: %s",
         file < 0 ? opened.refused : "its thread cannot start", strerror(error));
    kernel(SYS_close, std::exchange(file, -1));
    status = Status::absent;
}

// The child's mappings are registered with nobody. Its first miss starts a monitor of its own.
void forget_in_child() {
    if (file >= 0 && inode_behind_file() == inode) kernel(SYS_close, file);
    file = -1;
    turns = 0;
    notices.pending &= ~(Notices::monitor_busy | Notices::monitored);
    if (status != Status::absent) status = Status::untried;
}

// Whole mappings, since registering part of one would split it, and mremap refuses a split range.
Cover cover(Range range) {
    start();
    if (status == Status::untried || status == Status::absent) return Cover::partial;
    if (status == Status::starting) return Cover::refused;
    Range mappings;
    bool private_and_anonymous = true;
    const bool listed = for_each_mapping_in(range, [&](const Mapping& each) {
        mappings = mappings.hull(each.range);
        private_and_anonymous &= each.inode == 0 && each.device == 0;  // Shared memory has a file.
    });
    uffdio_register wish{{mappings.begin, mappings.size()}, UFFDIO_REGISTER_MODE_WP, 0};
    if (!listed || !mappings.contains(range) || inode_behind_file() != inode ||
        kernel(SYS_ioctl, file, UFFDIO_REGISTER, &wish) != 0) {
        return Cover::refused;
    }
    return private_and_anonymous ? Cover::whole : Cover::partial;
}

bool may_have_unread_event() { return ask_for_unread_events() != -EFAULT; }

// An event can stay unread for any time: its thread may be stopped, or waiting for another monitor.
void catch_up(Range range) {
    if (status != Status::running) return;
    long answer = 0;
    poll_until([&] { return (answer = ask_for_unread_events()) != -EAGAIN; },
               now() + longest_backlog);
    if (answer != -EFAULT) registry.post_release(range);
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
