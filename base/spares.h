#pragma once

#include <atomic>

namespace pinmalloc {

// One thread's spare objects, linked through `next_spare`. The owner takes them and gives them back
// with no atomic instruction. Other threads push theirs on a second stack, which the owner takes
// whole, so no pop can be fooled by an object that has left and come back.
template <typename T>
class Spares {
  public:
    // For the owner.
    T* top() const { return own_; }
    void pop() { own_ = own_->next_spare; }
    void push(T* object) {
        object->next_spare = own_;
        std::atomic_signal_fence(std::memory_order_release);  // Another thread may fork here.
        own_ = object;
    }
    // Null if there is none at all.
    T* refilled_top() { return own_ != nullptr ? own_ : own_ = returned_.exchange(nullptr); }

    void push_from_elsewhere(T* object) {
        object->next_spare = returned_;
        while (!returned_.compare_exchange_weak(object->next_spare, object)) {
        }
    }

  private:
    T* own_ = nullptr;
    alignas(64) std::atomic<T*> returned_{nullptr};
};

}  // namespace pinmalloc
