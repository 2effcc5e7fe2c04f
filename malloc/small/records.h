// What slab_heap.cc and slab_reuse.cc have in common.
#pragma once

#include "base/mutex.h"
#include "base/pool.h"
#include "malloc/pages/process_heap.h"
#include "malloc/small/slab.h"

namespace pinmalloc::heap {

// Records that no heap needs just now. It is used only under a heap's lock, which a fork waits for.
template <typename T>
class SharedRecords {
  public:
    // Moves up to `most` to `list`, or else a new one. Returns how many: 0 if memory has run out.
    unsigned take(List<T>& list, unsigned most) {
        if (count_.load(std::memory_order_relaxed) != 0) {
            const Locked locked(mutex_);
            const unsigned count = std::min(most, count_.load(std::memory_order_relaxed));
            for (unsigned left = count; left != 0; --left) list.push_back(spare_.pop_front());
            count_ -= count;
            if (count != 0) return count;
        }
        T* record = arena_.make<T>();
        if (record != nullptr) list.push_back(record);
        return record != nullptr ? 1 : 0;
    }
    T* take() {
        List<T> one;
        take(one, 1);
        return one.pop_front();
    }

    // Takes the last `count` of `list`.
    void give_back(List<T>& list, unsigned count) {
        const Locked locked(mutex_);
        count_ += count;
        for (; count != 0; --count) {
            T* record = list.back();
            list.remove(record);
            spare_.push_front(record);
        }
    }
    void give_back(T* record) {
        List<T> one;
        one.push_front(record);
        give_back(one, 1);
    }

  private:
    Mutex mutex_;
    List<T> spare_;
    std::atomic<unsigned> count_{0};
    Arena arena_;
};

template <typename T>
inline constinit SharedRecords<T> shared_records;

inline Span* span_of(const Slab& slab) { return page_map.span(slab.first_page()); }

// The clock by which slabs age. It runs only while the heap takes fresh pages, so in a steady state
// no slab grows old, and none moves.
inline std::uint32_t growth_stamp() {
    return static_cast<std::uint32_t>(process_heap.growth().count);
}

}  // namespace pinmalloc::heap
