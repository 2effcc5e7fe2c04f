// How blocks leave slabs and come back. slab_reuse.cc finds a heap its next slab among sparse ones.
#include "malloc/small/slab_heap.h"

#include <utility>

#include "malloc/small/records.h"

namespace pinmalloc::heap {
namespace {

using Fill = Slab::Fill;

constexpr unsigned sparse_slabs_of_a_fragmented_class = 4;
constexpr unsigned records_per_batch = 128;

constinit std::atomic<unsigned> heaps_made{0};

}  // namespace

void SlabHeap::join(Group& group, unsigned node) {
    group_ = &group;
    node_ = node;
    number_ = ++heaps_made;
    next_ = group.newest;
    group.newest = this;
    ++group.count;
}

std::size_t SlabHeap::take(SizeClass size_class, std::span<Address> slots) {
    const Class& lists = classes_[size_class];
    const std::lock_guard locked(lock);
    std::size_t wanted = slots.size();
    while (wanted != 0 && lists.free_blocks != 0) {
        wanted -= take_from((lists.dense.empty() ? lists.sparse : lists.dense).front(),
                            slots.first(wanted));
    }
    return slots.size() - wanted;
}

inline std::size_t SlabHeap::take_from(Slab* slab, std::span<Address> slots) {
    PINMALLOC_ASSERT(slab->owner == this && slab->free_blocks() != 0);
    const std::size_t taken = slab->take(slots);
    classes_[slab->size_class()].free_blocks -= taken;
    const Fill fill = slab->fill();
    if (fill != slab->listed_as) relist(slab, fill);
    if (fill == Fill::sparse) slab->stamp = growth_stamp();
    return taken;
}

void* SlabHeap::allocate_from_new_slab(SizeClass size_class) {
    const std::lock_guard locked(lock);
    Slab* slab = reuse_slab(size_class);
    if (slab == nullptr) slab = make_slab(size_class);
    Address block = 0;
    if (slab != nullptr) take_from(slab, {&block, 1});
    return pointer_to(block);
}

Slab* SlabHeap::make_slab(SizeClass size_class) {
    Slab* slab = make_record();
    if (slab == nullptr) return nullptr;
    const Pages pages = slab_pages(size_class, classes_[size_class].slab_count);
    lock.unlock();  // The page heap may have to call the kernel.
    const Use use = block_size(size_class) <= 6_KiB ? Use::full_slab : Use::slab;
    Span* span = process_heap.allocate({.pages = Pages::to_hold(pages.bytes()), .use = use}).span;
    lock.lock();
    if (span == nullptr) {
        recycle_record(slab);
        return nullptr;
    }
    span->state = Span::State::slab;
    slab->format(span->range(), size_class);
    slab->owner.store(this, std::memory_order_relaxed);
    page_map.set_slab(span->range(), slab);
    adopt(slab);
    return slab;
}

// A slab changes hands only while both heaps are locked.
SlabHeap& SlabHeap::lock_owner(const Slab& slab) {
    for (;;) {
        SlabHeap* owner = slab.owner.load(std::memory_order_acquire);
        owner->lock.lock();
        if (slab.owner.load(std::memory_order_relaxed) == owner) [[likely]]
            return *owner;
        owner->lock.unlock();
    }
}

void SlabHeap::put(std::span<const Address> blocks, EmptiedSpans& emptied) {
    SlabTrim::note_freed(blocks);
    SlabHeap* heap = nullptr;
    while (!blocks.empty()) {
        Slab* slab = page_map.slab(blocks.front());
        if (slab == nullptr) [[unlikely]]
            misuse::double_free(pointer_to(blocks.front()));
        if (slab->owner.load(std::memory_order_relaxed) != heap) {
            if (heap != nullptr) heap->lock.unlock();
            heap = &lock_owner(*slab);
        }
        std::size_t count = 1;
        if (slab->is_mixed()) [[unlikely]] {
            heap->put_into_mixed(slab, blocks.front());
        } else {
            count = slab->put(blocks);
            heap->classes_[slab->size_class()].free_blocks += count;
        }
        blocks = blocks.subspan(count);
        const Fill fill = slab->fill();
        if (fill == slab->listed_as) continue;
        fill == Fill::empty ? heap->retire(slab, emptied) : heap->relist(slab, fill);
    }
    if (heap != nullptr) heap->lock.unlock();
}

void SlabHeap::put_into_mixed(Slab* slab, Address block) {
    classes_[slab->size_class()].free_blocks -= slab->free_blocks();
    in_blocks_ -= slab->bytes_in_blocks();
    slab->put_into_mixed(block);
    classes_[slab->size_class()].free_blocks += slab->free_blocks();
    in_blocks_ += slab->bytes_in_blocks();
    if (!slab->is_mixed()) tag_pages(slab);
}

Range SlabHeap::block_around(Address address) {
    if (page_map.tag(address, std::memory_order_acquire) == 0) return {};
    const Slab* slab = page_map.slab(address);
    if (slab == nullptr) return {};
    const std::lock_guard locked(lock_owner(*slab).lock, std::adopt_lock);
    return page_map.slab(address) == slab ? slab->block_around(address) : Range{};
}

void SlabHeap::add_counts(SlabCounts& counts) {
    const std::lock_guard locked(lock);
    if constexpr (assertions_enabled) check();
    counts.held += held_;
    counts.live += in_blocks_;
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
        counts.free_blocks[size_class] += classes_[size_class].free_blocks;
        counts.live -= classes_[size_class].free_blocks * block_size(size_class);
    }
}

// The slab is on no list until its next block is taken.
void SlabHeap::adopt(Slab* slab) {
    PINMALLOC_ASSERT(slab->listed_as == Fill::full);
    slab->owner.store(this, std::memory_order_release);
    tag_pages(slab);
    count(*slab, 1);
}

void SlabHeap::disown(Slab* slab) {
    relist(slab, Fill::full);
    count(*slab, -1);
}

void SlabHeap::count(const Slab& slab, int sign) {
    Class& lists = classes_[slab.size_class()];
    lists.slab_count += sign;
    lists.free_blocks += sign * slab.free_blocks();
    in_blocks_ += sign * slab.bytes_in_blocks();
    held_ += sign * span_of(slab)->range().size();
    PINMALLOC_ASSERT(in_blocks_ <= held_ && (lists.slab_count != 0 || lists.free_blocks == 0));
}

void SlabHeap::relist(Slab* slab, Fill fill) {
    PINMALLOC_ASSERT(lock.taken() && slab->owner == this && fill != Fill::empty);
    const SizeClass size_class = slab->size_class();
    Class& lists = classes_[size_class];
    const Fill was = std::exchange(slab->listed_as, fill);
    if (was != Fill::full) (was == Fill::dense ? lists.dense : lists.sparse).remove(slab);
    if (fill == Fill::dense) lists.dense.push_back(slab);
    if (fill == Fill::sparse) {
        lists.sparse.push_front(slab);
        slab->stamp = growth_stamp();
    }

    const int change = int{fill == Fill::sparse} - int{was == Fill::sparse};
    if (change == 0) return;
    const auto add_to = [change](std::atomic<unsigned>& counter) {
        counter.store(counter.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
    };
    lists.sparse_count += change;
    add_to(sparse_slabs_);
    if (lists.sparse_count > (change > 0 ? 1U : 0U)) add_to(spare_slabs_);
    if (size_class >= 64) return;
    fragmented_ &= ~Bitmap::bit(size_class);
    if (lists.sparse_count >= sparse_slabs_of_a_fragmented_class)
        fragmented_ |= Bitmap::bit(size_class);
}

void SlabHeap::retire(Slab* slab, EmptiedSpans& emptied) {
    disown(slab);
    Span* span = span_of(*slab);
    page_map.set_tag(span->range(), 0);
    page_map.set_slab(span->range(), nullptr);
    if (Survivors* survivors = slab->survivors()) shared_records<Survivors>.give_back(survivors);
    recycle_record(slab);
    emptied.add(span);
}

void SlabHeap::tag_pages(Slab* slab) const {
    page_map.set_tag(span_of(*slab)->range(), tag_for(*slab));
}

// Full slabs are on no list, so this cannot reach them.
void SlabHeap::check() const {
    unsigned sparse_slabs = 0;
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
        const Class& lists = classes_[size_class];
        std::size_t free_blocks = 0;
        const auto check_list = [&](const List<Slab>& list, Fill fill) {
            unsigned length = 0;
            for (const Slab* slab : list) {
                slab->check();
                const Span* span = span_of(*slab);
                PINMALLOC_ASSERT(slab->owner == this && slab->size_class() == size_class);
                PINMALLOC_ASSERT(slab->listed_as == fill && slab->fill() == fill);
                PINMALLOC_ASSERT(span->state == Span::State::slab);
                PINMALLOC_ASSERT(page_map.slab(span->end - 1) == slab);
                PINMALLOC_ASSERT(page_map.tag(span->end - 1) == tag_for(*slab));
                free_blocks += slab->free_blocks();
                ++length;
            }
            return length;
        };
        const unsigned dense = check_list(lists.dense, Fill::dense);
        const unsigned sparse = check_list(lists.sparse, Fill::sparse);
        PINMALLOC_ASSERT(sparse == lists.sparse_count && dense + sparse <= lists.slab_count);
        PINMALLOC_ASSERT(free_blocks == lists.free_blocks);
        sparse_slabs += sparse;
    }
    PINMALLOC_ASSERT(sparse_slabs == sparse_slabs_);
}

Slab* SlabHeap::make_record() {
    if (spare_records_.empty())
        spare_record_count_ = shared_records<Slab>.take(spare_records_, records_per_batch);
    if (spare_records_.empty()) return nullptr;
    --spare_record_count_;
    return spare_records_.pop_front();
}

void SlabHeap::recycle_record(Slab* slab) {
    spare_records_.push_front(slab);
    if (++spare_record_count_ < 4 * records_per_batch) return;
    shared_records<Slab>.give_back(spare_records_, records_per_batch);
    spare_record_count_ -= records_per_batch;
}

}  // namespace pinmalloc::heap
