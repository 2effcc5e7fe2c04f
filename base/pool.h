// Memory for pinmalloc's own records. It comes straight from the kernel, past malloc and every
// hook, so it may be asked for under a lock or during a report.
#pragma once

#include <array>
#include <atomic>
#include <new>

#include "base/list.h"
#include "base/units.h"

namespace pinmalloc {

// Zeroed memory, at `hint` if that is vacant. Returns 0 on failure.
Address map_pages(Address hint, Bytes size, int flags = 0);

// The same for a table that costs memory only where it is touched. Null on failure.
void* map_sparse(Bytes size);

// Objects that are never unmapped, so a stale pointer to one is safe to examine.
//
// It takes no lock, and so works in a signal handler and in a forked child. Its chunks, each twice
// the size of the last, form one range of offsets, from which a thread takes its part with one
// compare-and-swap. Of two threads that map the same chunk, the loser unmaps its own.
class Arena {
  public:
    // Null when the kernel refuses.
    template <typename T>
    T* make() {
        static_assert(sizeof(T) <= first_chunk_size);
        void* place = allocate(sizeof(T), alignof(T));
        return place != nullptr ? new (place) T : nullptr;
    }

    template <typename T>
    T* make_array(std::size_t count) {
        PINMALLOC_ASSERT(count * sizeof(T) <= first_chunk_size);
        void* place = allocate(count * sizeof(T), std::max<Bytes>(alignof(T), 64));
        return place != nullptr ? new (place) T[count] : nullptr;
    }

    bool holds(const void* object) const;

  private:
    static constexpr Bytes first_chunk_size = 64_KiB;

    void* allocate(Bytes size, Bytes alignment);

    std::atomic<Bytes> used_{0};
    std::array<std::atomic<Address>, 24> chunks_{};
};

// An arena whose objects are reused, as they were given back. Its user supplies the lock.
template <typename T>
class Pool : public Arena {
  public:
    T* take() { return spare_.empty() ? make<T>() : spare_.pop_front(); }
    void give_back(T* object) { spare_.push_front(object); }
    // For a forked child, where another thread may have been changing the list.
    void forget_spares() { spare_ = {}; }

  private:
    List<T> spare_;
};

}  // namespace pinmalloc
