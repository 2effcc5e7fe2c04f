// The shim's caches: one for each protection domain and set of remote rights, so that no peer gets
// a right that the program did not ask for.
#pragma once

#include <infiniband/verbs.h>
#include <pinmalloc/cache.h>

namespace pinmalloc::verbs {

constexpr unsigned remote_rights =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

// Null if none can be made.
pinmalloc_cache* cache_for(ibv_pd* pd, unsigned access);

// Deregisters what the program has already given up, which would otherwise keep the domain busy.
void end_domains_of(ibv_pd* pd);
void end_domains_of(ibv_context* context);

inline void drop_idle_registrations() { pinmalloc_cache_flush(nullptr); }

}  // namespace pinmalloc::verbs
