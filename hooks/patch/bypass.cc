#include "hooks/patch/bypass.h"

#include <atomic>

#include "base/guards.h"
#include "base/message.h"
#include "hooks/patch/patcher.h"
#include "report/coverage.h"

namespace pinmalloc::hooks {
namespace {

constinit std::atomic<bool> started{false};
constinit std::atomic<bool> bypassed{false};
constinit std::atomic<unsigned> bypassed_kinds{0};

void patch_if_needed() {
    static constinit std::atomic<bool> warned{false};
    const KeepErrno keep_errno;
    const Failure failure = started && bypassed ? patch_libc() : Failure{};
    if (!failure) return;
    if (!warned.exchange(true)) {
        warn(
            "some releases may be missed: RTLD_DEEPBIND, dlsym, SIGEV_THREAD or UCX has led "
            "calls past pinmalloc, and libc cannot be patched (%s)",
            failure.reason);
    }
    drop_coverage(bypassed_kinds);
}

}  // namespace

void note_bypass(unsigned at_stake) {
    bypassed_kinds |= at_stake;
    bypassed = true;
    patch_if_needed();
}

void start_patching_for_bypasses() {
    started = true;
    patch_if_needed();
}

}  // namespace pinmalloc::hooks
