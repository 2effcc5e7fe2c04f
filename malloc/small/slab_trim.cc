#include "malloc/small/slab_trim.h"

#include <utility>

#include "dispatch/gate.h"
#include "malloc/small/records.h"
#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {
namespace {

bool is_worth_a_release(const Slab::FreeBlocks& blocks, SlabTrim& trim) {
    bool any = false;
    blocks.for_each_run_of_pages([&](Range run) { any = any || trim.any_is_touched(run); });
    return any;
}

void put_back(const Slab::FreeBlocks& blocks) {
    EmptiedSpans emptied;
    std::array<Address, 64> batch;
    std::size_t count = 0;
    blocks.bitmap.for_each(true, blocks.capacity, [&](std::size_t index) {
        batch[count++] = blocks.begin + index * blocks.size;
        if (count == batch.size()) SlabHeap::put({batch.data(), std::exchange(count, 0)}, emptied);
    });
    SlabHeap::put({batch.data(), count}, emptied);
}

}  // namespace

void SlabTrim::spare_if_in_handler(std::span<const Address> blocks) {
    if (!gate::this_thread_is_inside()) return;
    for (const Address block : blocks) spared_[class_of_tag(page_map.tag(block))] = true;
}

bool SlabTrim::any_is_touched(Range pages) {
    if (!residency_) residency_.emplace();
    while (!pages.empty() && !residency_->is_touched(pages.begin, pages.end))
        pages.begin += page_size();
    return !pages.empty();
}

bool SlabTrim::has_pins() {
    if (!has_pins_) has_pins_ = process_heap.huge_pages().may_be_pinned();
    return *has_pins_;
}

// The lock is let go for each slab, so a list is turned round once, instead of being walked. That
// leaves its order as it was.
bool SlabHeap::release_free_pages(SlabTrim& trim) {
    bool any = false;
    const std::lock_guard locked(lock);
    for (Class& lists : classes_) {
        std::size_t left = 0;
        for ([[maybe_unused]] const Slab* each : lists.dense) ++left;
        for (; left != 0 && !lists.dense.empty(); --left) {
            lists.dense.push_back(lists.dense.pop_front());
            any |= release_free_pages(lists.dense.back(), trim);
        }
        for (left = lists.sparse_count; left != 0 && !lists.sparse.empty(); --left) {
            Slab* oldest = lists.sparse.back();
            lists.sparse.remove(oldest);
            lists.sparse.push_front(oldest);
            any |= release_free_pages(oldest, trim);
        }
    }
    return any;
}

// During the release the free blocks count as used, so no thread can be handed one.
bool SlabHeap::release_free_pages(Slab* slab, SlabTrim& trim) {
    Slab::FreeBlocks blocks = slab->free_blocks_in_detail();
    lock.unlock();
    const bool is_worth_it = is_worth_a_release(blocks, trim);
    lock.lock();
    // The record may have gone to another heap meanwhile, or out of use.
    if (!is_worth_it || page_map.slab(blocks.begin) != slab || slab->owner != this) return false;
    if (slab->free_blocks() == 0 || trim.spares(slab->size_class())) return false;
    blocks = slab->take_all();
    classes_[slab->size_class()].free_blocks -= blocks.count;
    relist(slab, Slab::Fill::full);
    const Span& span = *span_of(*slab);
    lock.unlock();

    bool any = false;
    blocks.for_each_run_of_pages([&](Range run) {
        if (trim.any_is_touched(run)) any |= process_heap.release_part(span, run, trim.has_pins());
    });
    put_back(blocks);
    lock.lock();
    return any;
}

}  // namespace pinmalloc::heap
