#pragma once

#include <atomic>

#include "malloc/core/allocator.h"

namespace pinmalloc::heap {

// Sees every call on its way to the heap, to check or to change it. A program without layers pays
// nothing for them: adding one closes the fast paths. Each function passes the call on by default.
class Layer {
  public:
    // Outside all earlier layers, for good. Blocks from before may still reach it.
    static void add(Layer& layer);
    // The same for one that is asleep, which leaves the fast paths to go on past it.
    static void add_asleep(Layer& layer);
    static Layer* outermost() { return outermost_.load(std::memory_order_acquire); }

    virtual void* allocate(Request request, Caller caller);
    virtual void* reallocate(void* block, Bytes size, Caller caller);
    virtual void deallocate(void* block, Caller caller);
    virtual Bytes usable_size(const void* block);
    virtual bool trim(Bytes kept);

  protected:
    ~Layer() = default;

  private:
    static inline constinit std::atomic<Layer*> outermost_{nullptr};
    Layer* inner_ = nullptr;
};

}  // namespace pinmalloc::heap
