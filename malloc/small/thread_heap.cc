#include "malloc/small/thread_heap.h"

#include <utility>

#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

constexpr std::size_t short_slabs_per_class = 8;
// A visit interrupts every running thread, so it waits until it is worth that.
constexpr Bytes backlog_worth_a_visit = 1_MiB;
constexpr Bytes carving_batch = 2_KiB;
constexpr unsigned slabs_per_adoption = 8;

// Links only the next few untouched blocks, since that makes tadopter pages resident.
Chain carve(Span* slab, bool just_one) {
    const Bytes size = block_size(slab->size_class);
    const std::size_t length =
        just_one ? 1
                 : std::clamp<std::size_t>(carving_batch / size, 1, slab->capacity - slab->carved);
    const Address first = slab->begin + slab->carved * size;
    const Address last = first + (length - 1) * size;
    for (Address at = first; at < last; at += size) {
        pointer_to<FreeBlock>(at)->next = pointer_to<FreeBlock>(at + size);
    }
    pointer_to<FreeBlock>(last)->next = nullptr;
    slab->carved += length;
    return {pointer_to<FreeBlock>(first), length};
}

Chain take_freed(Span* slab, bool just_one) {
    FreeBlock* first = slab->free;
    slab->free = just_one ? std::exchange(first->next, nullptr) : nullptr;
    // The end of the list accounts for every free block, as a forked child may have lost links.
    return {first, slab->free != nullptr ? 1 : static_cast<std::size_t>(slab->carved - slab->used)};
}

}  // namespace

Chain ThreadHeap::take(SizeClass size_class, bool just_one) {
    PINMALLOC_ASSERT(lock.held());
    if (const Chain freed = remote.take(size_class); freed.first != nullptr) return freed;
    SpanList& with_room = slabs_[size_class].with_room;
    Span* slab = with_room.empty() ? add_slab(size_class) : with_room.front();
    if (slab == nullptr) return {};
    const Chain chain = slab->free != nullptr ? take_freed(slab, just_one) : carve(slab, just_one);
    slab->used += chain.length;
    PINMALLOC_ASSERT(slab->used <= slab->carved && slab->carved <= slab->capacity);
    if (slab->used == slab->capacity) with_room.remove(slab);
    return chain;
}

// Slabs that exist come first: remote frees may make room in them, and exited threads leave some.
Span* ThreadHeap::add_slab(SizeClass size_class) {
    Slabs& slabs = slabs_[size_class];
    collect_remote_frees();
    if (slabs.with_room.empty()) adopt_slabs(size_class, *this);
    if (!slabs.with_room.empty()) return slabs.with_room.front();

    const ClassShape& shape = class_shapes[size_class];
    const Pages pages{slabs.count < short_slabs_per_class ? shape.short_slab_pages
                                                          : shape.long_slab_pages};
    Span* slab = process_heap.allocate_slab(Pages::to_hold(pages.bytes()));
    if (slab == nullptr) return nullptr;
    slab->size_class = static_cast<std::uint8_t>(size_class);
    slab->capacity = static_cast<std::uint16_t>(slab->range().size() / shape.block_size);
    slab->carved = slab->used = 0;
    slab->free = nullptr;
    adopt(slab);
    return slab;
}

void ThreadHeap::adopt(Span* slab) {
    PINMALLOC_ASSERT(slab->state == Span::State::slab && slab->used < slab->capacity);
    slab->owner.store(this, std::memory_order_release);
    page_map.set_tag(slab->range(), first_tag_ + slab->size_class);
    Slabs& slabs = slabs_[slab->size_class];
    slabs.with_room.push_back(slab);
    ++slabs.count;
}

void ThreadHeap::refile(Span* slab, bool was_full) {
    Slabs& slabs = slabs_[slab->size_class];
    PINMALLOC_ASSERT(slabs.count != 0);
    if (slab->used != 0) return slabs.with_room.push_back(slab);
    if (!was_full) slabs.with_room.remove(slab);
    --slabs.count;
    page_map.set_tag(slab->range(), 0);
    process_heap.free_slab(slab);
}

void ThreadHeap::return_to_owner(FreeBlock* block) {
    Span* slab = page_map.slab(address_of(block));
    ThreadHeap* owner = slab->owner.load(std::memory_order_acquire);
    if (owner == this) return put(block, slab);
    owner->remote.post(slab->size_class, {block, 1}, block);
}

void ThreadHeap::collect_remote_frees() {
    remote.take_all([this](FreeBlock* block) { return_to_owner(block); });
}

void ThreadHeap::post(SizeClass size_class, Chain chain, FreeBlock* last) {
    const std::size_t waiting = remote.post(size_class, chain, last);
    const bool piled_up = waiting * block_size(size_class) >= backlog_worth_a_visit ||
                          waiting == RemoteQueue::longest_count;
    if (piled_up || !lock.owned()) try_collect();
}

void ThreadHeap::try_collect() {
    if (!lock.try_visit()) return;
    collect_remote_frees();
    for (SizeClass size_class = 0; !lock.owned() && size_class < class_count; ++size_class) {
        if (!slabs_[size_class].with_room.empty()) note_abandoned_slabs(size_class);
    }
    lock.end_visit();
}

bool ThreadHeap::hand_over(SizeClass size_class, ThreadHeap& adopter) {
    Slabs& slabs = slabs_[size_class];
    unsigned moved = 0;
    for (; moved < slabs_per_adoption && !slabs.with_room.empty(); ++moved) {
        adopter.adopt(slabs.with_room.pop_front());
        --slabs.count;
    }
    return moved != 0;
}

}  // namespace pinmalloc::heap
