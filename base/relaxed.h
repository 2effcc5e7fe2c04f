#pragma once

#include <atomic>

#include "base/attributes.h"

namespace pinmalloc {

// A value that one thread at a time writes, and that others may read meanwhile. It orders nothing.
template <typename T>
class Relaxed {
  public:
    constexpr explicit Relaxed(T value) : value_(value) {}
    constexpr Relaxed() = default;

    // NOLINTNEXTLINE(google-explicit-constructor)
    operator T() const { return value_.load(std::memory_order_relaxed); }
    Relaxed& operator=(T value) {
        value_.store(value, std::memory_order_relaxed);
        return *this;
    }
    T exchange(T value) { return value_.exchange(value, std::memory_order_relaxed); }
    // Leaves the cache line with its readers unless there is news.
    void change_to(T value) {
        if (T(*this) != value) *this = value;
    }

  private:
    std::atomic<T> value_{};
};

// On x86-64 an instruction can compare with memory or add to it, but no compiler does either for an
// atomic. The fast paths are a tenth shorter for it.
#if defined(__x86_64__) && !PINMALLOC_THREAD_SANITIZER
#define PINMALLOC_MEMORY_OPERANDS 1
#else
#define PINMALLOC_MEMORY_OPERANDS 0
#endif

// Relaxed accesses for the fast paths, which are right with a field's old value or its new one.
template <typename T>
T load(const T& field) {
    return PINMALLOC_MEMORY_OPERANDS ? field : __atomic_load_n(&field, __ATOMIC_RELAXED);
}

template <typename T>
void store(T& field, T value) {
    PINMALLOC_MEMORY_OPERANDS ? void(field = value)
                              : __atomic_store_n(&field, value, __ATOMIC_RELAXED);
}

}  // namespace pinmalloc
