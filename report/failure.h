// Why a call of the public interface failed.
#pragma once

namespace pinmalloc::hooks {

struct [[nodiscard]] Failure {
    int code = 0;             // For errno.
    const char* reason = "";  // Lives for ever.

    explicit operator bool() const { return code != 0; }
};

// The C convention: 0, or -1 with errno set and the reason kept for last_reason().
int to_status(Failure failure);
const char* last_reason();

}  // namespace pinmalloc::hooks

// Lets our other libraries speak through pinmalloc_last_error().
extern "C" void pinmalloc_private_set_reason(const char* reason);
