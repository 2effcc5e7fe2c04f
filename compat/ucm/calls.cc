// The memory calls of <ucm/api/ucm.h>: ucm_NAME raises its events, and ucm_orig_NAME does not. Both
// go through libc's public function, so that subscribers and neighbours hear of them.
#include <sys/mman.h>
#include <sys/shm.h>

#include <utility>

#include "base/attributes.h"
#include "compat/ucm/events.h"
#include "hooks/calls/call.h"

using namespace pinmalloc;
using hooks::Call;
using hooks::sys_sbrk;

extern "C" void* __curbrk;

namespace {

PINMALLOC_THREAD_LOCAL const Call* under_way = nullptr;

// Has the result of libc's function, but for errno.
long past_libc(const Call& call) {
    if (call.number != SYS_brk && call.number != sys_sbrk) return hooks::call_kernel(call);
    const long old_break = call.number == sys_sbrk ? kernel(SYS_brk, 0) : 0;
    const long wanted = old_break + call.arguments[0];
    const long reached = kernel(SYS_brk, wanted);
    __curbrk = pointer_to(reached);
    return reached < wanted ? -ENOMEM : old_break;
}

template <typename Function, typename... Arguments>
auto through_libc(const Call& call, Function function, Arguments... arguments) {
    const Call* const outer = std::exchange(under_way, &call);
    const auto result = function(arguments...);
    under_way = outer;
    return result;
}

template <typename Function, typename... Arguments>
auto without_events(long number, Function function, Arguments... arguments) {
    const Call call = Call::of(number, arguments...);
    const ucm::Muted muted(call);
    return through_libc(call, function, arguments...);
}

template <typename Function, typename... Arguments>
auto with_events(long number, Function function, Arguments... arguments) {
    const Call call = Call::of(number, arguments...);
    // If UCX's own libucm stands behind us and has patched libc, its patch comes back here.
    if (under_way != nullptr && under_way->number == number &&
        under_way->arguments == call.arguments) {
        return from_word<decltype(function(arguments...))>(hooks::to_libc(past_libc(call)));
    }
    // Where that fails, so has every ucm_set_event_handler() that relies on it.
    (void)ucm::start_raising(ucm::on::host_memory);
    return through_libc(call, function, arguments...);
}

// Before UCX 1.15 there is no fifth argument, and after it only one that MREMAP_FIXED calls for.
void* target_of_mremap(int flags, void* fifth) {
    return (flags & MREMAP_FIXED) != 0 ? fifth : nullptr;
}

}  // namespace

#define DEFINE_BOTH(Result, name, parameters, ...)                                                \
    extern "C" PINMALLOC_EXPORT Result ucm_##name parameters { return with_events(__VA_ARGS__); } \
    extern "C" PINMALLOC_EXPORT Result ucm_orig_##name parameters {                               \
        return without_events(__VA_ARGS__);                                                       \
    }

DEFINE_BOTH(void*, mmap,
            (void* address, size_t length, int protection, int flags, int file, off_t offset),
            SYS_mmap, mmap, address, length, protection, flags, file, offset)
DEFINE_BOTH(int, munmap, (void* address, size_t length), SYS_munmap, munmap, address, length)
DEFINE_BOTH(void*, mremap,
            (void* address, size_t old_length, size_t new_length, int flags, void* fifth),
            SYS_mremap, mremap, address, old_length, new_length, flags,
            target_of_mremap(flags, fifth))
DEFINE_BOTH(int, madvise, (void* address, size_t length, int advice), SYS_madvise, madvise, address,
            length, advice)
DEFINE_BOTH(void*, shmat, (int segment, const void* address, int flags), SYS_shmat, shmat, segment,
            address, flags)
DEFINE_BOTH(int, shmdt, (const void* address), SYS_shmdt, shmdt, address)
DEFINE_BOTH(void*, sbrk, (intptr_t increment), sys_sbrk, sbrk, increment)
DEFINE_BOTH(int, brk, (void* end), SYS_brk, brk, end)
