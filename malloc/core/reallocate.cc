// realloc: in place where it can be, and otherwise by copying. mremap would split the heap's
// mappings for good, and UCX's hooks break it.
#include <cstring>
#include <utility>

#include "malloc/core/allocator.h"
#include "malloc/core/foreign.h"
#include "malloc/core/large.h"
#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {
namespace {

constexpr Bytes copying_step = 8_MiB;

bool resize_in_place(Span* span, Bytes size, Caller caller) {
    const Pages pages = Pages::to_hold(span->offset + size);
    if (pages > span->pages()) {
        // A block that grows by small steps gets room for more, which spares it the heap's lock.
        const Pages roomy = Pages::to_hold((span->pages() + span->pages() / 8).bytes());
        if (!process_heap.resize_large(span, pages, std::max(pages, roomy))) return false;
        settle(caller);  // What is retained may now raise the peak too far.
    }
    // What is left over is room to grow, unless the program is cutting the block down.
    const bool cut = size < std::exchange(span->requested, size);
    if (!cut || pages >= span->pages() - span->pages() / 8) return true;
    if (size <= largest_small_block || !process_heap.resize_large(span, pages, pages)) return false;
    settle(caller);
    return true;
}

// Where a block moves to. Outside `dirty` it reads as zero.
struct Home {
    void* block = nullptr;
    Range dirty{0, UINTPTR_MAX};
};

// A large block gets more room to grow than a small one.
Home try_grow(Bytes old_size, Bytes size) {
    const Bytes small = with_room_to_grow(old_size, size);
    if (small <= largest_small_block) return {try_allocate({small})};
    const Bytes roomy = std::max(size, old_size + old_size / 2);
    const PageHeap::Taken taken = take_large_block(roomy, least_alignment, Heap::Use::growing);
    if (taken.span == nullptr) return {};
    taken.span->requested = size;
    return {taken.span->block().pointer(), taken.dirty};
}

// A big block is freed behind the copy, so that it never takes its memory twice.
void move_large(Home home, Span* span, Bytes size, Caller caller) {
    Address to = address_of(home.block);
    Range rest = Range::at(span->block().begin, size);
    while (rest.size() > 2 * copying_step) {
        const Range part{rest.begin, span->begin + copying_step};
        copy_sparsely(to, part, home.dirty);
        to += part.size();
        rest.begin = part.end;
        Span* tail = process_heap.free_front(span, part.end);
        if (tail == nullptr) break;
        span = tail;
        settle(caller);
    }
    copy_sparsely(to, rest, home.dirty);
    deallocate(span->block().pointer(), caller);
}

}  // namespace

void* reallocate(void* block, Bytes size, Caller caller) {
    if (size > largest_request) return nullptr;
    Bytes old_size = 0;
    Span* span = nullptr;
    if (const Tag tag = page_map.tag(address_of(block))) {
        old_size = small_block_size(block, tag);
        if (suits(old_size, size)) return block;
    } else if ((span = large_block_at(block)) != nullptr) {
        if (resize_in_place(span, size, caller)) return block;
        old_size = span->block().size();
    } else {
        old_size = foreign::usable_size("realloc", block);
    }
    Home home = size > old_size ? try_grow(old_size, size) : Home{};
    if (home.block == nullptr) home.block = allocate({size}, caller);
    // The last resort of that allocation may have made room to grow in.
    if (home.block == nullptr && span != nullptr && resize_in_place(span, size, caller))
        return block;
    if (home.block == nullptr) return size <= old_size ? block : nullptr;
    if (span != nullptr) {
        move_large(home, span, std::min(size, old_size), caller);
    } else {
        memcpy(home.block, block, std::min(size, old_size));
        deallocate(block, caller);
    }
    return home.block;
}

}  // namespace pinmalloc::heap
