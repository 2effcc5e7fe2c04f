#pragma once

#include <atomic>

#include "base/attributes.h"

namespace pinmalloc {

enum class Ordering { none, acquire_release };
enum class Initially { zero, as_mapped };

// A value that one thread at a time writes, and that others may read meanwhile. Use it by one of
// the three names below.
template <typename T, Ordering ordering, Initially initially = Initially::zero>
class Shared {
  public:
    constexpr explicit Shared(T value) : value_(value) {}
    constexpr Shared() {
        if constexpr (initially == Initially::zero) value_ = T{};
    }
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;

    // NOLINTNEXTLINE(google-explicit-constructor): it is read like a plain value.
    operator T() const { return atomic().load(order(std::memory_order_acquire)); }
    Shared& operator=(T value) {
        atomic().store(value, order(std::memory_order_release));
        return *this;
    }
    T exchange(T value) { return atomic().exchange(value, order(std::memory_order_acq_rel)); }
    // Leaves the cache line with its readers unless there is news.
    void change_to(T value) {
        if (T(*this) != value) *this = value;
    }
    // For an access that needs more order, or that several threads make at once.
    std::atomic_ref<T> atomic() const { return std::atomic_ref<T>(const_cast<T&>(value_)); }

  private:
    static constexpr std::memory_order order(std::memory_order if_any) {
        return ordering == Ordering::none ? std::memory_order_relaxed : if_any;
    }

    alignas(std::atomic_ref<T>::required_alignment) T value_;
};

// It orders nothing.
template <typename T>
using Relaxed = Shared<T, Ordering::none>;

// Who reads a value also sees all that its writer did before.
template <typename T>
using Published = Shared<T, Ordering::acquire_release>;

// A Published for fresh pages. It starts as the kernel's zeros, so an unused one costs no memory.
template <typename T>
using Untouched = Shared<T, Ordering::acquire_release, Initially::as_mapped>;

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
