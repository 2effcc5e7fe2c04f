#include "malloc/core/start.h"

#include "base/guards.h"
#include "base/settings.h"
#include "hooks/interpose/threads.h"
#include "malloc/layers/checker.h"
#include "malloc/pages/process_heap.h"

// Missing, like the two below, where the heap is linked as plain objects.
namespace pinmalloc::hooks {
[[gnu::weak]] void watch_own_stack();
}

namespace pinmalloc::heap {

[[gnu::weak]] bool stand_aside();
[[gnu::weak]] void start_ptmalloc();

void start() {
    if (stand_aside != nullptr && stand_aside()) return;
    if (trusted_environment() == nullptr || started.exchange(true)) return;
    const KeepErrno keep_errno;
    if (settings().check) check::start();
    if (start_ptmalloc != nullptr) start_ptmalloc();
}

void meet_thread() {
    start_once();
    const bool stack_is_a_block = page_map.flags(address_of(__builtin_frame_address(0))) != 0;
    if (hooks::watch_own_stack != nullptr && !stack_is_a_block) hooks::watch_own_stack();
}

namespace {

// Before the program's own code can change or clear its environment.
[[gnu::constructor(101)]] void start_at_the_latest() { start_once(); }

}  // namespace
}  // namespace pinmalloc::heap
