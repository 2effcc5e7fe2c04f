// Every call that may release takes the same steps, whichever way it came:
//
// 1. has_come_before(): a call that we are forwarding already is only passed on.
// 2. The record of mappings forgets what will go, so a cache that is made from here on finds those
//    pages unwatched.
// 3. report_and_forward(): handlers hear of the release, and the call is made.
// 4. The record takes in the result, and handlers hear that the release is over.
#include "hooks/calls/entry.h"

#include "base/attributes.h"
#include "dispatch/participants.h"
#include "hooks/calls/effects.h"
#include "hooks/calls/functions.h"
#include "hooks/calls/map_change.h"

namespace pinmalloc::hooks {
namespace {

// A forwarded call can come by again: through the syscall() in which a neighbour's hook ends, or
// through libc's patched code. Kept by value, since a longjmp may abandon the call.
struct Forwarded {
    Call call{-1, {}};
    Forward* by = nullptr;
    Address frame = 0;
};
[[gnu::used]] PINMALLOC_THREAD_LOCAL Forwarded being_forwarded;
PINMALLOC_THREAD_LOCAL unsigned handled = 0;

std::size_t significant_arguments(long number) {
    switch (number) {
        case SYS_brk:
        case SYS_shmdt: return 1;
        case SYS_munmap:
        case SYS_truncate:
        case SYS_ftruncate: return 2;
        case SYS_fallocate:
        case SYS_mremap: return 4;
        case SYS_mmap: return 5;
        default: return 3;
    }
}

[[gnu::noinline]] bool is_same_call(const Call& outer, Call call) {
    if (outer.number == sys_sbrk && call.number == SYS_brk) {
        const Address current = kernel(SYS_brk, 0);
        return call.get<Address>(0) == current + outer.arguments[0];
    }
    if (outer.number != call.number) return false;
    // On its way a negative int may lose its upper half.
    const auto same = [](long before, long now) {
        return now == before || (before < 0 && now == static_cast<unsigned>(before));
    };
    const auto* begin = outer.arguments.begin();
    return std::equal(begin, begin + significant_arguments(call.number), call.arguments.begin(),
                      same);
}

// `call()` gives the Call, which is seldom needed.
[[gnu::always_inline]] inline bool has_come_before(auto call, Forward* forward) {
    ++handled;
    if (being_forwarded.frame == 0) [[likely]]
        return false;
    // A forwarded call comes by again deeper in the stack, and through another hook. If this frame
    // is no deeper, a longjmp has abandoned that call.
    if (address_of(__builtin_frame_address(0)) >= being_forwarded.frame) being_forwarded.frame = 0;
    return being_forwarded.frame != 0 && forward != being_forwarded.by &&
           is_same_call(being_forwarded.call, call());
}

class Forwarding : Immovable {
  public:
    Forwarding(const Call& call, Forward* forward) {
        being_forwarded = {call, forward, address_of(this)};
    }
    ~Forwarding() { being_forwarded = outer_; }

  private:
    const Forwarded outer_ = being_forwarded;
};

enum class When {
    always,      // Finding out what it releases also keeps our records.
    if_watched,  // The pages are unmapped.
    // The pages stay mapped, so whoever subscribes during the call may pin them, and is told then.
    once_watched,
};

constexpr When when_to_report(long number) {
    if (number == SYS_madvise || number == sys_process_madvise) return When::once_watched;
    return changes_mappings(number) && number != SYS_shmdt ? When::if_watched : When::always;
}

// `report` opens the reports, which its caller closes. `by` is the hook that `make` goes through.
[[gnu::always_inline]] inline auto report_and_forward(const Call& call, Forward* by, auto report,
                                                      auto make) {
    const When when = when_to_report(call.number);
    const bool reports_first = when == When::always || anyone_watches();
    if (reports_first) report();
    decltype(make()) result;
    {
        const Forwarding forwarding(call, by);
        result = make();
    }
    if (!reports_first && when == When::once_watched && anyone_watches()) report();
    return result;
}

[[gnu::always_inline]] inline long report_and_forward(const Call& call, Forward* forward,
                                                      Unmapping unmapping, Reports& reports) {
    return report_and_forward(
        call, forward, [&] { report_releases(call, unmapping, reports); },
        [&] { return forward(call); });
}

// For a call of libc's that releases just the range in its first two arguments.
template <long number, typename... Rest>
[[gnu::always_inline]] inline int handle_range(int (*next)(void*, size_t, Rest...), void* address,
                                               size_t length, Rest... rest) {
    const auto call = [&] { return Call::of(number, address, length, rest...); };
    const auto make = [&] { return next(address, length, rest...); };
    const Range range = pages(address_of(address), length);
    // Where the pages stay mapped, one of the heap's own releases leaves nothing to do.
    constexpr bool unmaps = changes_mappings(number);
    if (has_come_before(call, nullptr) || range.empty() ||
        (!unmaps && AlreadyReported::covers(range)))
        return make();
    const bool held_files = unmaps && record(range, Kind::unknown);
    std::optional<Report> report;
    const auto open = [&] {
        if (!unmaps || !AlreadyReported::covers(range)) report.emplace(range);
    };
    const int result = report_and_forward(call(), nullptr, open, make);
    if (result != 0 && held_files) ask_proc(range);
    return result;
}

// A program that has chosen the address may count on what lies beside it.
void note_placement(Address wanted, Range mapping, int flags) {
    if (mapping.begin != wanted) return;
    if ((flags & (MAP_TYPE | MAP_ANONYMOUS)) != (MAP_PRIVATE | MAP_ANONYMOUS)) return;
    for_each_participant([&](Participant& each) { each.after_placed_mapping(mapping); });
}

// A cache's monitor may have the range, and another thread's miss may even take it again.
long register_with_userfaultfd(const Call& call, Forward* forward) {
    constexpr unsigned most_retries = 4;
    const Forwarding forwarding(call, forward);
    long result = forward(call);
    for (unsigned retries = 0; result == -EBUSY && retries < most_retries; ++retries) {
        const uffdio_range wanted = call.get<const uffdio_register*>(2)->range;
        const KeepErrno keep_errno;
        for_each_participant(
            [&](Participant& each) { each.step_aside(pages(wanted.start, wanted.len)); });
        result = forward(call);
    }
    return result;
}

long perform(const Call& call, Forward* forward) {
    if (call.number == SYS_ioctl && call.get<unsigned>(1) == UFFDIO_REGISTER)
        return register_with_userfaultfd(call, forward);
    Reports reports;
    if (!changes_mappings(call.number)) {
        note_marks(call);
        return report_and_forward(call, forward, {}, reports);
    }
    const Unmapping unmapping = unmapping_of(call);
    note_marks(call, unmapping);
    MapChange change(call, unmapping);
    const long result = report_and_forward(call, forward, unmapping, reports);
    change.finish(result);
    if (call.number == SYS_mmap && !is_error(result))
        note_placement(call.arguments[0], pages(result, call.arguments[1]), call.get<int>(3));
    return result;
}

}  // namespace

[[gnu::used]] constinit const std::array<bool, 512> pinmalloc_hooked_numbers = [] {
    std::array<bool, 512> table{};
    for (const Function& function : functions) {
        if (function.number >= 0) table[function.number] = true;
    }
    // Only syscall() makes these, as libnuma does.
    for (const long number : std::to_array<long>(
             {sys_open, SYS_mbind, SYS_set_mempolicy, SYS_move_pages, SYS_migrate_pages,
              SYS_userfaultfd, SYS_prctl, SYS_seccomp, sys_io_uring_setup, SYS_exit})) {
        if (number >= 0) table[number] = true;
    }
    return table;
}();

long handle(const Call& call, Forward* forward) {
    if (has_come_before([&] { return call; }, forward)) return forward(call);
    Interceptor* const intercept = interceptor.load(std::memory_order_acquire);
    if (intercept != nullptr && is_memory_call(call.number)) {
        return intercept(call, {perform, forward});
    }
    return perform(call, forward);
}

int handle_discard(void* address, size_t length, int advice, int (*next)(void*, size_t, int)) {
    return handle_range<SYS_madvise>(next, address, length, advice);
}

int handle_unmap(void* address, size_t length, int (*next)(void*, size_t)) {
    return handle_range<SYS_munmap>(next, address, length);
}

void* handle_plain_map(void* hint, size_t length, int protection, int flags, int file, off_t offset,
                       void* (*next)(void*, size_t, int, int, int, off_t)) {
    const unsigned outer = ++handled;
    void* const start = next(hint, length, protection, flags, file, offset);
    if (start == MAP_FAILED) return start;
    const Range range = pages(address_of(start), length);
    // If the call has come by again, the record has it already.
    if (handled == outer) report_missed_unmapping(range);
    record(range, anonymous_kind(protection));
    note_placement(address_of(hint), range, flags);
    return start;
}

unsigned calls_handled() { return handled; }

}  // namespace pinmalloc::hooks
