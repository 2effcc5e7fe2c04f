// Why a call of the public interface failed.
#pragma once

namespace pinmalloc {

struct [[nodiscard]] Failure {
    int code = 0;             // For errno.
    const char* reason = "";  // Lives at least until this thread's next failure.

    explicit operator bool() const { return code != 0; }
};

}  // namespace pinmalloc
