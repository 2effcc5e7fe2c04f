#include "compat/ucm/events.h"

#include <pinmalloc/pinmalloc.h>
#include <sys/shm.h>

#include <atomic>
#include <utility>

#include "base/attributes.h"
#include "compat/ucm/handlers.h"
#include "hooks/calls/call.h"
#include "hooks/calls/entry.h"
#include "runtime/private_table.h"

namespace pinmalloc::ucm {
namespace {

using hooks::Call;
using hooks::sys_sbrk;

PINMALLOC_THREAD_LOCAL const Muted* innermost_muted = nullptr;

// Loaded late, pinmalloc sees only the brk that each sbrk makes.
constinit std::atomic<bool> sees_sbrk{false};

long current_break() { return kernel(SYS_brk, 0); }

bool moves_break(const Call& call) { return call.number == SYS_brk || call.number == sys_sbrk; }

// The event of one call: handlers see `result` and `arguments`, which are members of `event`, and
// may change them. `make(call)` comes in between, unless a handler has made the call itself.
template <typename Make, typename Result, typename... Arguments>
long raise_around(Events type, Event& event, Call call, Make make, Result& result,
                  Arguments&... arguments) {
    std::size_t index = 0;
    ((arguments = call.get<Arguments>(index++)), ...);
    result = from_word<Result>(-1);
    dispatch(type, event, before_the_call);

    const KeepErrno keep_errno;
    long error = -EINVAL;
    if (to_word(result) == -1) {
        // An argument that is as it was keeps the upper half of its word too.
        const auto update = [&]<typename T>(std::size_t at, T value) {
            if (call.get<T>(at) != value) call.arguments[at] = to_word(value);
        };
        index = 0;
        (update(index++, arguments), ...);
        const long made = make(call);
        if (is_error(made)) error = made;
        result = from_word<Result>(hooks::to_libc(made));
    }
    dispatch(type, event, after_the_call);
    return to_word(result) == -1 ? error : to_word(result);
}

template <typename Make>
long raise_sbrk(const Call& call, Make make) {
    Event event{.sbrk = {}};
    return raise_around(on::sbrk, event, call, make, event.sbrk.result, event.sbrk.increment);
}

// The event has libc's result, 0 or -1, where the kernel answers with the break.
template <typename Make>
long raise_brk(const Call& call, Make make) {
    long reached = call.arguments[0];
    const auto make_like_libc = [&](const Call& changed) -> long {
        reached = make(changed);
        return reached < changed.arguments[0] ? -ENOMEM : 0;
    };
    Event event{.brk = {}};
    const long result =
        raise_around(on::brk, event, call, make_like_libc, event.brk.result, event.brk.address);
    return is_error(result) || reached == 0 ? current_break() : reached;
}

template <typename Make>
long raise_sbrk_and_brk(const Call& call, Make make) {
    const long old_break = current_break();
    const auto make_by_brk = [&](const Call& changed) -> long {
        const long wanted = call.arguments[0] != 0 ? old_break + changed.arguments[0] : 0;
        return raise_brk(Call::of(SYS_brk, wanted), make) < wanted ? -ENOMEM : old_break;
    };
    const long increment = call.arguments[0] != 0 ? call.arguments[0] - old_break : 0;
    raise_sbrk(Call::of(sys_sbrk, increment), make_by_brk);
    return current_break();
}

template <typename Make>
long raise_event_of(const Call& call, Make make) {
    Event event{};
    const auto with = [&](Events type, auto&... members) {
        return raise_around(type, event, call, make, members...);
    };
    switch (call.number) {
        case SYS_mmap: {
            auto& [result, address, size, protection, flags, file, offset] = event.mmap;
            return with(on::mmap, result, address, size, protection, flags, file, offset);
        }
        case SYS_munmap: {
            auto& [result, address, size] = event.munmap;
            return with(on::munmap, result, address, size);
        }
        case SYS_mremap: {
            auto& [result, address, old_size, new_size, flags, target] = event.mremap;
            return with(on::mremap, result, address, old_size, new_size, flags, target);
        }
        case SYS_madvise: {
            auto& [result, address, size, advice] = event.madvise;
            return with(on::madvise, result, address, size, advice);
        }
        case SYS_shmat: {
            auto& [result, segment, address, flags] = event.shmat;
            return with(on::shmat, result, segment, address, flags);
        }
        case SYS_shmdt: return with(on::shmdt, event.shmdt.result, event.shmdt.address);
        case SYS_brk: return sees_sbrk ? raise_brk(call, make) : raise_sbrk_and_brk(call, make);
        default: return raise_sbrk(call, make);
    }
}

Range newly_mapped(const Call& call, long result, long old_break) {
    if (is_error(result)) return {};
    if (moves_break(call)) return {Address(old_break), Address(current_break())};
    if (call.number == SYS_mmap) return Range::at(result, call.get<Bytes>(1));
    if (call.number == SYS_mremap) return Range::at(result, call.get<Bytes>(2));
    shmid_ds segment{};
    if (call.number == SYS_shmat) kernel(SYS_shmctl, call.get<int>(0), IPC_STAT, &segment);
    return Range::at(result, segment.shm_segsz);
}

// hooks::Forward has no context of its own.
PINMALLOC_THREAD_LOCAL const hooks::Onward* rest_of_call = nullptr;

// Runs once the call's releases have been reported, since a handler may make the call itself.
long forward_with_events(const Call& call) {
    const hooks::Onward onward = *rest_of_call;
    const long old_break = moves_break(call) ? current_break() : 0;
    Call made = call;
    const long result = raise_event_of(call, [&](const Call& changed) {
        made = changed;
        // With other arguments it may release other pages.
        const std::size_t count = moves_break(call) ? 1 : call.arguments.size();
        const auto* begin = call.arguments.begin();
        const bool same = std::equal(begin, begin + count, changed.arguments.begin());
        return same ? onward.forward(call) : onward(changed);
    });
    if (anyone_wants(on::vm_mapped)) {
        const Range mapped = newly_mapped(made, result, old_break);
        if (!mapped.empty()) dispatch(on::vm_mapped, mapped);
    }
    return result;
}

long intercept(const Call& call, hooks::Onward onward) {
    if (call.number == sys_sbrk && !sees_sbrk) sees_sbrk = true;
    if (!anyone_wants(on::any_call | on::vm_mapped) || Muted::covers(call)) return onward(call);
    const hooks::Onward* const outer = std::exchange(rest_of_call, &onward);
    const long result = onward.perform(call, forward_with_events);
    rest_of_call = outer;
    return result;
}

// Subscribers also hear of releases that no event of a call tells of: files, dlclose, stacks.
void on_release(void* address, std::size_t length, void* /*context*/) {
    const Range range = Range::at(address, length);
    if (!Muted::covers(range)) dispatch(on::vm_unmapped, range);
}

}  // namespace

bool start_raising(Events events) {
    static constinit std::atomic<Events> started{0};
    const KeepErrno keep_errno;
    const Events missing = events & ~started;
    if ((missing & on::vm_unmapped) != 0) {
        if (pinmalloc_subscribe(on_release, nullptr, nullptr) != 0 && errno != EEXIST) return false;
        started |= on::vm_unmapped;
    }
    if ((missing & ~on::vm_unmapped) != 0) {
        if (libpinmalloc.intercept(intercept) != 0) return false;
        const Call probe = Call::of(sys_sbrk, 0);
        const Muted muted(probe);
        sbrk(0);
        started |= ~on::vm_unmapped;
    }
    return true;
}

Muted::Muted(const Call& call) : call_(call), outer_(innermost_muted) { innermost_muted = this; }

Muted::~Muted() { innermost_muted = outer_; }

bool Muted::covers(const Call& call) {
    if (innermost_muted == nullptr) return false;
    const Call& muted = innermost_muted->call_;
    if (moves_break(muted)) return moves_break(call);
    return call.number == muted.number && call.arguments[0] == muted.arguments[0];
}

bool Muted::covers(Range released) {
    if (innermost_muted == nullptr) return false;
    const Call& muted = innermost_muted->call_;
    if (moves_break(muted)) return released.end == align_up(current_break(), page_size());
    if (muted.number == SYS_shmat) return released.begin == muted.get<Address>(1);
    if (muted.number == SYS_shmdt) return released.begin == muted.get<Address>(0);
    const Range named = Range::at(muted.get<Address>(0), muted.get<Bytes>(1)).whole_pages();
    return named.begin != 0 && named.contains(released);
}

}  // namespace pinmalloc::ucm
