#pragma once

#include <algorithm>
#include <atomic>

#include "base/assert.h"
#include "base/units.h"
#include "malloc/system/topology.h"

namespace pinmalloc::heap {

// How many bytes one thread's bins may have room for. Any thread may have a little. Beyond that it
// borrows from the process, whose budget grows with the processors in use. It keeps a loan until it
// exits or goes idle, so in a steady state no thread writes to the shared count.
class CacheBudget {
  public:
    // Whether the bins may have room for `bytes` in all.
    bool cover(Bytes bytes) {
        if (bytes <= assured + borrowed_) return true;
        const Bytes more = align_up(bytes - assured - borrowed_, assured);
        const Bytes limit = std::min(8_MiB + processors_in_use() * 1_MiB, most_per_process);
        if (bytes > most_per_thread || lent.load(std::memory_order_relaxed) + more > limit)
            return false;
        lent.fetch_add(more, std::memory_order_relaxed);
        borrowed_ += more;
        return true;
    }

    void repay() {
        PINMALLOC_ASSERT(borrowed_ <= lent);
        if (borrowed_ != 0) lent.fetch_sub(borrowed_, std::memory_order_relaxed);
        borrowed_ = 0;
    }

    // For a forked child, where no other loan than `own` is left.
    static void forget_others(const CacheBudget* own) {
        lent = own != nullptr ? own->borrowed_ : 0;
    }

  private:
    static constexpr Bytes assured = 256_KiB;
    static constexpr Bytes most_per_thread = 4_MiB;
    static constexpr Bytes most_per_process = 256_MiB;

    static inline constinit std::atomic<Bytes> lent{0};
    Bytes borrowed_ = 0;
};

}  // namespace pinmalloc::heap
