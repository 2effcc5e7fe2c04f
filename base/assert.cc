// Distributions turn on the assertions of libstdc++'s headers, whose failure calls into libstdc++.
// The libraries do without that.
#include "base/assert.h"

#include <cstddef>

#if defined _GLIBCXX_ASSERTIONS && _GLIBCXX_RELEASE >= 12
// Weak, since a static program may have libstdc++'s too.
[[gnu::weak, gnu::used]] void std::__glibcxx_assert_fail(const char* file, int line,
                                                         const char* /*function*/,
                                                         const char* condition) noexcept {
    pinmalloc::fatal("%s:%d: assertion failed: %s", file, line, condition);
}
#endif
