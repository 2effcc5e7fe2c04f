#pragma once

#include <array>
#include <utility>

#include "malloc/small/thread_heap.h"

namespace pinmalloc::heap {

// Gathers freed blocks of other threads into batches, one for each owner and size class, so that
// many travel with one atomic instruction.
class RemoteBuffer {
  public:
    bool has_just_taken(const FreeBlock* block, Tag tag) {
        return batch_for(tag).chain.first == block;
    }

    // Returns whether it sent anything. The newest block always stays, so a double free shows.
    bool add(FreeBlock* block, Tag tag) {
        Batch& batch = batch_for(tag);
        const bool sends = bytes_ >= capacity || (batch.tag != tag && batch.tag != 0);
        if (sends) [[unlikely]]
            bytes_ >= capacity ? send_all() : send(batch);
        if (batch.tag == 0) {
            batch.tag = tag;
            batch.last = block;
            filled_ |= bit_of(batch);
        }
        block->next = std::exchange(batch.chain.first, block);
        ++batch.chain.length;
        bytes_ += block_size(class_of_tag(tag));
        return sends;
    }

    void send_all() {
        while (filled_ != 0) send(batches_[std::countr_zero(filled_)]);
    }

    void count_blocks(PerClass<std::size_t>& counts) const {
        for (const Batch& batch : batches_) {
            counts[class_of_tag(batch.tag)] += batch.chain.length;
        }
    }

  private:
    static constexpr Bytes capacity = 64_KiB;

    struct Batch {
        Chain chain;
        FreeBlock* last = nullptr;
        Tag tag = 0;
    };

    Batch& batch_for(Tag tag) {
        return batches_[(tag + tag / tags_per_heap * 23) % batches_.size()];
    }
    std::uint64_t bit_of(const Batch& batch) const { return 1ULL << (&batch - batches_.data()); }

    [[gnu::noinline]] void send(Batch& place) {
        filled_ &= ~bit_of(place);
        const Batch batch = std::exchange(place, {});
        const SizeClass size_class = class_of_tag(batch.tag);
        bytes_ -= batch.chain.length * block_size(size_class);
        // A slab may have changed hands since. Then the receiver passes its blocks on.
        ThreadHeap* owner =
            page_map.slab(address_of(batch.last))->owner.load(std::memory_order_acquire);
        owner->post(size_class, batch.chain, batch.last);
    }

    Bytes bytes_ = 0;
    std::uint64_t filled_ = 0;
    std::array<Batch, 64> batches_{};
};

}  // namespace pinmalloc::heap
