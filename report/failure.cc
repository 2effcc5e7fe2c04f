#include "report/failure.h"

#include <cerrno>

#include "base/attributes.h"

namespace pinmalloc::hooks {
namespace {

PINMALLOC_THREAD_LOCAL const char* reason = nullptr;

}  // namespace

int to_status(Failure failure) {
    if (!failure) return 0;
    reason = failure.reason;
    errno = failure.code;
    return -1;
}

const char* last_reason() { return reason != nullptr ? reason : "no error"; }

}  // namespace pinmalloc::hooks

PINMALLOC_EXPORT void pinmalloc_private_set_reason(const char* reason) {
    pinmalloc::hooks::reason = reason;
}
