// A thread's stacks of free blocks, one for each size class: all that the fast paths touch. They
// hold addresses, so neither malloc nor free reads or writes a block.
//
// The owner pushes and pops with no lock and no barrier, and yet another thread can empty the bins
// of an owner that has gone idle. That visitor marks the top slot of a bin with an atomic OR, has
// the kernel run a barrier on every thread, and reads the top again. A pop lowers the top before it
// reads the slot, and gives up if it finds a mark. So a pop that read the slot before it was marked
// shows in the top, and no later pop gets past the mark: if the marked slot is still within the
// bin, it and all below it are the visitor's.
#pragma once

#include <atomic>
#include <chrono>

#include "base/relaxed.h"
#include "malloc/small/tags.h"

namespace pinmalloc::heap {

class SpanCache;

// A size class, or the bin for blocks that this thread may not reuse.
using Bin = std::size_t;
constexpr Bin remote_bin = class_count;
constexpr std::size_t bin_count = remote_bin + 1;

// For each bin the index of its top slot, and above that the room that is left, so that one
// addition changes both.
class BinHeads {
  public:
    std::size_t top(Bin bin) const { return static_cast<std::uint16_t>(load(words_[bin])); }
    std::size_t top_for_visitor(Bin bin) const {
        return static_cast<std::uint16_t>(__atomic_load_n(&words_[bin], __ATOMIC_ACQUIRE));
    }

    // Nearly any push or pop changes it.
    std::uint64_t checksum() const {
        std::uint64_t sum = 0;
        for (const std::int64_t& word : words_) sum += __atomic_load_n(&word, __ATOMIC_RELAXED);
        return sum;
    }

    // These two need the cache's lock.
    void set(Bin bin, std::size_t top, std::size_t room) {
        words_[bin] = static_cast<std::int64_t>((room + 1) * slot - fraction + top);
    }
    void shift(Bin bin, std::ptrdiff_t slots) { words_[bin] += slots; }

    // Returns false if the room has run out.
    bool count_push(Bin bin) { return !add<1 - slot>(bin); }
    // This gives back a little less room than a push takes. So even a thread that never fills a bin
    // comes to the slow path now and then, where time passes for the heap.
    void count_pop(Bin bin) { add<slot - fraction - 1>(bin); }
    void undo_pop(Bin bin) { add<-(slot - fraction - 1)>(bin); }

  private:
    static constexpr std::int64_t fraction = 1 << 16;
    static constexpr std::int64_t slot = 1024 * fraction;

    // Returns whether the sum is negative.
    template <std::int64_t step>
    bool add(Bin bin) {
        bool negative = false;
#if PINMALLOC_MEMORY_OPERANDS
        // With any register allowed, gcc takes the one that malloc returns in, and pays a move.
        asm volatile("addq %1, (%2,%3,8)"
                     : "=@ccs"(negative)
                     : "e"(step), "d"(words_.data()), "c"(bin)
                     : "memory");
#else
        const std::int64_t sum = load(words_[bin]) + step;
        __atomic_store_n(&words_[bin], sum, step == 1 - slot ? __ATOMIC_RELEASE : __ATOMIC_RELAXED);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        negative = sum < 0;
#endif
        return negative;
    }

    std::array<std::int64_t, bin_count> words_{};
};

struct Bins {
    static constexpr Address visitors_mark = Address{1} << 63;

    bool serves(Bytes size) const { return size < load(size_limit); }
    // False while a layer must see the calls, and for a thread that has been idle.
    bool takes_frees() const { return load(accepted[0]) != no_tag; }
    bool accepts(Tag tag) const { return load(accepted[class_of_tag(tag)]) == tag; }

    // While the fast paths are guarded, `serves` and `accepts` refuse all, and these answer
    // instead.
    bool serves_behind_guard(Bytes size) const { return size < load(guarded_size_limit); }
    bool accepts_behind_guard(Tag tag) const {
        return load(accepted[class_of_tag(tag)]) == (tag | guard_flag);
    }

    // A few tiny blocks from another heap may lie beside ones that another thread writes hard to.
    // A thread that has freed many is likely to get their neighbours too, and here they are hot.
    bool may_reuse(Tag tag) {
        if (accepts(tag) || accepts_behind_guard(tag)) return true;
        if (left_to_send_home == 0)
            return differ_only_in_heap(load(accepted[class_of_tag(tag)]), tag);
        --left_to_send_home;
        return false;
    }

    // Null if the bin is empty.
    void* pop(Bin bin) {
        const std::size_t top = heads.top(bin);
        heads.count_pop(bin);
        const Address block = load(slot(top));
        // One test for the zero below each bin and for a visitor's mark.
        if (static_cast<std::intptr_t>(block) <= 0) [[unlikely]] {
            heads.undo_pop(bin);
            return nullptr;
        }
        return pointer_to(block);
    }

    // For the profiler, which closes the fast path, and lets the thread take a ration of bytes from
    // its bins before it looks again. Null if that is used up, the bin is empty, or a layer must
    // see the call.
    template <typename ChooseBin>
    void* pop_from_ration(Bytes size, ChooseBin choose_bin) {
        const Bytes left = load(ration);
        if (size >= left || !takes_frees()) return nullptr;
        void* block = pop(choose_bin());
        if (block != nullptr) store(ration, left - size);
        return block;
    }

    enum class Push : std::uint8_t { done, overflowed, already_on_top };

    // A bin has a spare slot, so the block is in it even when it overflows.
    Push push(Bin bin, void* block) {
        const std::size_t top = heads.top(bin);
        if (load(slot(top)) == address_of(block)) [[unlikely]]
            return Push::already_on_top;
        store(slot(top + 1), address_of(block));
        return heads.count_push(bin) ? Push::done : Push::overflowed;
    }

    // `no_bins` has none.
    Address& slot(std::size_t index);

    BinHeads heads;
    // With these values, every call takes the slow path.
    PerClass<Tag> accepted = [] {
        PerClass<Tag> tags{};
        tags.fill(no_tag);
        return tags;
    }();
    unsigned left_to_send_home = 0;
    Bytes size_limit = 0;
    Bytes guarded_size_limit = 0;
    Bytes ration = 0;            // At most `largest_small_block`.
    SpanCache* spans = nullptr;  // Of the processor on which the thread last freed a large block.
    // Only frees that leave the fastest path count. See meter_frees().
    int frees_until_clock = 0;
    int frees_per_clock = 0;
    std::chrono::milliseconds last_clock{};
};

struct BinsWithSlots : Bins {
    // For each bin in turn a zero, its blocks with the newest last, and the spare slot.
    std::array<Address, 7600> slots;
};

inline Address& Bins::slot(std::size_t index) {
    return static_cast<BinsWithSlots*>(this)->slots[index];
}

// Stands in for a thread's bins while it has none, which spares the fast paths a test.
inline constinit Bins no_bins;
inline PINMALLOC_THREAD_LOCAL Bins* this_threads_bins = &no_bins;

}  // namespace pinmalloc::heap
