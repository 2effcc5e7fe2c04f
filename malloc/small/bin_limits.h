#pragma once

#include <atomic>
#include <utility>

#include "base/assert.h"
#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

// How many blocks each of a thread's bins may hold. A limit doubles when its bin overflows and then
// runs empty, so a thread that does little keeps little.
class BinLimits {
  public:
    std::uint32_t operator[](SizeClass size_class) const {
        return least_per_bin / class_shapes[size_class].block_size + extra_[size_class];
    }

    void raise(SizeClass size_class) {
        const Bytes size = block_size(size_class);
        const std::uint32_t limit = (*this)[size_class];
        const std::uint32_t more = std::max(limit, 1U);
        if (limit + more > most_blocks_per_bin || (limit + more) * size > most_per_bin) return;
        const bool room = extra_in_process.load(std::memory_order_relaxed) < most_per_process;
        if (extra_bytes_ + more * size > (room ? most_per_thread : assured_per_thread)) return;
        extra_[size_class] += more;
        extra_bytes_ += more * size;
        extra_in_process.fetch_add(more * size, std::memory_order_relaxed);
    }

    void reset(SizeClass size_class) {
        const Bytes bytes = std::exchange(extra_[size_class], 0) * block_size(size_class);
        PINMALLOC_ASSERT(bytes <= extra_bytes_);
        extra_bytes_ -= bytes;
        if (bytes != 0) extra_in_process.fetch_sub(bytes, std::memory_order_relaxed);
    }

  private:
    static constexpr std::uint32_t least_per_bin = 2_KiB;
    static constexpr Bytes most_per_bin = 256_KiB;
    static constexpr Bytes most_blocks_per_bin = 4096;
    static constexpr Bytes most_per_thread = 4_MiB;
    // Any thread may have a little. Beyond that they compete, so that many threads cannot hoard.
    static constexpr Bytes assured_per_thread = 128_KiB;
    static constexpr Bytes most_per_process = 8_MiB;

    static inline constinit std::atomic<Bytes> extra_in_process{0};
    PerClass<std::uint32_t> extra_{};
    Bytes extra_bytes_ = 0;
};

}  // namespace pinmalloc::heap
