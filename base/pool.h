#pragma once

#include <new>

#include "base/units.h"
#include "malloc/system/os.h"

namespace pinmalloc::heap {

// Memory for the heap's own records. It is never given back: their users recycle them.
class Arena {
  public:
    // Null when the kernel refuses.
    template <typename T>
    T* make() {
        static_assert(sizeof(T) <= chunk_size);
        rest_.begin = align_up(rest_.begin, alignof(T));
        if (rest_.begin + sizeof(T) > rest_.end) {
            const Address chunk = os::map(0, chunk_size);
            if (chunk == 0) return nullptr;
            rest_ = Range::at(chunk, chunk_size);
        }
        void* place = rest_.pointer();
        rest_.begin += sizeof(T);
        return new (place) T;
    }

  private:
    static constexpr Bytes chunk_size = 256_KiB;
    Range rest_;
};

}  // namespace pinmalloc::heap
