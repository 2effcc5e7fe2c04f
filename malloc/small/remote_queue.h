#pragma once

#include <atomic>

#include "malloc/small/chain.h"
#include "malloc/small/size_classes.h"

namespace pinmalloc::heap {

// A heap's blocks that other threads have freed, as one lock-free stack for each size class. Any
// thread pushes a chain with a compare-and-swap. A stack is only ever taken whole, so it has no ABA
// problem. A pusher sets the flag after its push, and a taker clears it first, so none is missed.
class alignas(64) RemoteQueue {
  public:
    // Returns the length of the chain that now waits.
    std::size_t post(SizeClass size_class, Chain chain, FreeBlock* last) {
        PINMALLOC_ASSERT(chain.first != nullptr && chain.length != 0);
        std::atomic<Address>& slot = slots_[size_class];
        Address packed = slot.load(std::memory_order_relaxed);
        Chain joined = chain;
        do {
            const Chain waiting = unpack(packed);
            last->next = waiting.first;
            joined.length = std::min(chain.length + waiting.length, longest_count);
        } while (!slot.compare_exchange_weak(packed, pack(joined)));
        if (!pending_) pending_ = true;
        return joined.length;
    }

    bool pending() const { return pending_; }

    std::size_t waiting(SizeClass size_class) const { return unpack(slots_[size_class]).length; }

    Chain take(SizeClass size_class) {
        std::atomic<Address>& slot = slots_[size_class];
        return slot == 0 ? Chain{} : unpack(slot.exchange(0));
    }

    template <typename Visit>
    void take_all(Visit visit) {
        if (!pending_) return;
        pending_ = false;
        for (SizeClass each = 0; each < class_count; ++each)
            for_each_block(take(each).first, visit);
    }

    void drop_all() { std::ranges::fill(slots_, 0); }

    static constexpr std::size_t longest_count = 0xffff;

  private:
    // The length rides in the bits that no address of the heap uses.
    static constexpr unsigned length_shift = 48;

    static Address pack(Chain chain) {
        return address_of(chain.first) | chain.length << length_shift;
    }
    static Chain unpack(Address packed) {
        return {pointer_to<FreeBlock>(packed & ~(longest_count << length_shift)),
                packed >> length_shift};
    }

    PerClass<std::atomic<Address>> slots_{};
    std::atomic<bool> pending_{false};
};

}  // namespace pinmalloc::heap
