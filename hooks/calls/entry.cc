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

[[gnu::always_inline]] inline bool is_being_forwarded(const Call& call, Forward* forward) {
    // A forwarded call comes by again deeper in the stack, and through another hook. If this frame
    // is no deeper, a longjmp has abandoned that call.
    if (address_of(__builtin_frame_address(0)) >= being_forwarded.frame) being_forwarded.frame = 0;
    return being_forwarded.frame != 0 && forward != being_forwarded.by &&
           is_same_call(being_forwarded.call, call);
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

[[gnu::always_inline]] inline long forward_once(const Call& call, Forward* forward) {
    const Forwarding forwarding(call, forward);
    return forward(call);
}

template <typename... Arguments>
[[gnu::always_inline]] inline int forward_once(long number, int (*next)(Arguments...),
                                               Arguments... arguments) {
    const Forwarding forwarding(Call::of(number, arguments...), nullptr);
    return next(arguments...);
}

constexpr bool is_fixed_and_private(int flags) {
    return (flags & (MAP_TYPE | MAP_ANONYMOUS | MAP_FIXED)) ==
           (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
}

// Pages that are discarded stay mapped, so whoever subscribes during the call may pin them.
long perform_in_place(const Call& call, Forward* forward) {
    note_marks(call);
    Reports reports;
    const bool advises = call.number == SYS_madvise || call.number == sys_process_madvise;
    const bool puts_off = advises && !anyone_watches();
    if (!puts_off) report_releases(call, {}, reports);
    const long result = forward_once(call, forward);
    if (puts_off && anyone_watches()) report_releases(call, {}, reports);
    return result;
}

// A cache's monitor may have the range, and another thread's miss may even take it again.
long register_with_userfaultfd(const Call& call, Forward* forward) {
    constexpr unsigned most_retries = 4;
    long result = forward_once(call, forward);
    for (unsigned retries = 0; result == -EBUSY && retries < most_retries; ++retries) {
        const uffdio_range wanted = call.get<const uffdio_register*>(2)->range;
        const KeepErrno keep_errno;
        for_each_participant(
            [&](Participant& each) { each.step_aside(pages(wanted.start, wanted.len)); });
        result = forward_once(call, forward);
    }
    return result;
}

long perform(const Call& call, Forward* forward) {
    if (call.number == SYS_ioctl && call.get<unsigned>(1) == UFFDIO_REGISTER)
        return register_with_userfaultfd(call, forward);
    if (!changes_mappings(call.number)) return perform_in_place(call, forward);
    const Unmapping unmapping = unmapping_of(call);
    note_marks(call, unmapping);
    // First, so that a cache which is made from here on finds the pages unwatched.
    MapChange change(call, unmapping);
    Reports reports;
    if (anyone_watches() || call.number == SYS_shmdt) report_releases(call, unmapping, reports);
    const long result = forward_once(call, forward);
    change.finish(result);
    if (call.number == SYS_mmap && !is_error(result) && is_fixed_and_private(call.get<int>(3))) {
        const Range mapping = pages(result, call.arguments[1]);
        for_each_participant([&](Participant& each) { each.after_fixed_mapping(mapping); });
    }
    return result;
}

}  // namespace

[[gnu::used]] constinit const std::array<bool, 512> pinmalloc_hooked_numbers = [] {
    std::array<bool, 512> table{};
    for (const Function& function : functions) {
        if (function.number >= 0) table[function.number] = true;
    }
    // Only syscall() makes these, as libnuma does.
    for (const long number :
         std::to_array<long>({sys_open, SYS_mbind, SYS_set_mempolicy, SYS_move_pages,
                              SYS_migrate_pages, SYS_userfaultfd, SYS_exit})) {
        if (number >= 0) table[number] = true;
    }
    return table;
}();

long handle(const Call& call, Forward* forward) {
    ++handled;
    if (is_being_forwarded(call, forward)) return forward(call);
    Interceptor* const intercept = interceptor.load(std::memory_order_acquire);
    if (intercept != nullptr && is_memory_call(call.number)) {
        return intercept(call, {perform, forward});
    }
    return perform(call, forward);
}

int handle_discard(void* address, size_t length, int advice, int (*next)(void*, size_t, int)) {
    ++handled;
    const Range range = pages(address_of(address), length);
    if (range.empty() || AlreadyReported::covers(range) ||
        is_being_forwarded(Call::of(SYS_madvise, address, length, advice), nullptr))
        return next(address, length, advice);
    std::optional<Report> report;
    if (anyone_watches()) report.emplace(range);
    const int result = forward_once(SYS_madvise, next, address, length, advice);
    if (!report && anyone_watches()) report.emplace(range);
    return result;
}

int handle_unmap(void* address, size_t length, int (*next)(void*, size_t)) {
    ++handled;
    const Range range = pages(address_of(address), length);
    if (range.empty() || is_being_forwarded(Call::of(SYS_munmap, address, length), nullptr))
        return next(address, length);
    const bool held_files = record(range, Kind::unknown);  // First, as in perform().
    std::optional<Report> report;
    if (anyone_watches() && !AlreadyReported::covers(range)) report.emplace(range);
    const int result = forward_once(SYS_munmap, next, address, length);
    if (result != 0 && held_files) ask_proc(range);
    return result;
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
    return start;
}

unsigned calls_handled() { return handled; }

}  // namespace pinmalloc::hooks
