// How much a miss for local access registers beyond what was asked for. A registration costs about
// the same however short it is, so the aim is few of them, without pinning much in vain or pinning
// the same bytes again and again.
//
// In the heap, a miss that falls close to earlier ones takes in the resident pages around it, and
// reaches further with each. Elsewhere it takes in only the entries that it overlaps.
#pragma once

#include "cache/core/cache.h"

namespace pinmalloc::cache {

class Growth {
  public:
    Growth() = default;
    // Looks at the neighbours, and asks the heap about the pages between them. Hold no lock.
    Growth(const Cache& cache, const Request& request);

    // A limit in bytes, and what counts against it now.
    struct Limit {
        Bytes most = SIZE_MAX;
        Bytes load = 0;
    };
    // What to register. Needs the registry's lock.
    Range choose(Cache& cache, Limit own, Limit budget) const;

    void leave_trail(Trail& trail) const {
        trail.close_misses = close_misses_;
        trail.longest_request = longest_request_;
    }

  private:
    Range over_heap(const Cache& cache, Bytes most) const;
    Range over_overlaps(Cache& cache, Bytes most) const;

    Range pages_;
    unsigned access_ = 0;
    unsigned close_misses_ = 0;
    Bytes longest_request_ = 0;
    Range pinnable_;  // Empty unless it may grow over the heap.
};

}  // namespace pinmalloc::cache
