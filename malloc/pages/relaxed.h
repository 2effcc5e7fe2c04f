#pragma once

#include <atomic>

namespace pinmalloc::heap {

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

}  // namespace pinmalloc::heap
