// The one place through which every mechanism sends the calls that it catches.
#pragma once

#include <fcntl.h>

#include <atomic>

#include "base/userfaultfd.h"
#include "dispatch/watchers.h"
#include "hooks/calls/advice.h"
#include "hooks/calls/call.h"

namespace pinmalloc::hooks {

// Makes the call in the way that it was on its way to being made.
using Forward = long(const Call& call);

// Notes the call's marks, reports its releases, and forwards it.
long handle(const Call& call, Forward* forward);

// handle() for the commonest calls, where no interceptor is set: a private anonymous mmap that is
// not fixed, munmap, and a madvise that only discards. They keep one frame open across the system
// call, since each costs a mispredicted return.
void* handle_plain_map(void* hint, size_t length, int protection, int flags, int file, off_t offset,
                       void* (*next)(void*, size_t, int, int, int, off_t));
int handle_unmap(void* address, size_t length, int (*next)(void*, size_t));
int handle_discard(void* address, size_t length, int advice, int (*next)(void*, size_t, int));

// The rest of an intercepted call: the reports, and the call itself.
struct Onward {
    long (*perform)(const Call&, Forward*);
    Forward* forward;

    long operator()(const Call& call) const { return perform(call, forward); }
};

// Stands around each call for which is_memory_call() holds, the heap's own included, and sees it
// once. It returns the result: that of `onward`, with any arguments but the same number, or its
// own. It must keep errno.
using Interceptor = long(const Call& call, Onward onward);
inline constinit std::atomic<Interceptor*> interceptor{nullptr};

// Whether a call may skip handle(). With a constant number this comes down to a test or two.
[[gnu::always_inline]] inline bool may_skip(const Call& call) {
    if (is_memory_call(call.number) && interceptor.load(std::memory_order_relaxed) != nullptr) {
        return false;
    }
    switch (call.number) {
        case SYS_madvise: return !leaves_mark(call.get<int>(2)) && !discards(call.get<int>(2));
        case SYS_openat: return (call.get<int>(2) & O_TRUNC) == 0;
        case SYS_ioctl:
            return call.get<unsigned>(1) != UFFDIO_REGISTER &&
                   call.get<unsigned>(1) != uffdio_move_request;
        case sys_sbrk: return call.arguments[0] == 0;
        case SYS_exit: return true;
        default: return false;
    }
}

// How many calls this thread has sent through handle(): what a probe of the hooks looks at.
unsigned calls_handled();

}  // namespace pinmalloc::hooks
