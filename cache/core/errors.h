// Failures in words. Each `explain` sets the reason for pinmalloc_last_error(), and returns the
// errno value.
#pragma once

#include <cerrno>

#include "cache/core/cache.h"

namespace pinmalloc::cache {

[[gnu::cold, gnu::format(printf, 2, 3)]] int explain(int code, const char* format, ...);

// 0 if the request can be tried.
int explain_impossible(const Cache& cache, const Request& request);
int explain_no_memory();
int explain_full_cache(const Cache& cache, const Request& request, Load load);
int explain_refusal(const Cache& cache, const Request& request, int code);

// A refusal that evicting may cure.
inline bool is_lack_of_room(int code) { return code == ENOMEM || code == ENOSPC || code == EAGAIN; }

bool is_mapped(Range pages);

inline int to_status(int code) {
    if (code == 0) return 0;
    errno = code;
    return -1;
}

inline Cache* no_cache(int code) {
    errno = code;
    return nullptr;
}

}  // namespace pinmalloc::cache
