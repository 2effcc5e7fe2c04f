// realloc: in place where it can be, and otherwise by copying. mremap would split the heap's
// mappings for good, and UCX's hooks break it.
#include <cstring>

#include "malloc/core/allocator.h"
#include "malloc/core/blocks.h"
#include "malloc/core/foreign.h"
#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {
namespace {

constexpr Bytes copying_step = 8_MiB;

bool resize_in_place(Span* span, Bytes size, Caller caller) {
    const Pages pages = Pages::to_hold(size);
    // Up to a third may be the room that new_home() left for growth.
    if (pages <= span->pages() && pages >= span->pages() - span->pages() / 3) return true;
    const bool shrinks = pages < span->pages();
    if (size <= largest_small_block / 2 || !process_heap.resize_large(span, pages)) return false;
    if (shrinks) settle(caller);
    return true;
}

// A block that grows by small steps gets room for more, which keeps the copying linear.
void* new_home(Bytes old_size, Bytes size, Caller caller) {
    const Bytes roomy = old_size + old_size / 4;
    void* home = size > old_size && size < roomy ? try_allocate({roomy}) : nullptr;
    return home != nullptr ? home : allocate({size}, caller);
}

// A big block is freed behind the copy, so that it never takes its memory twice.
void move(void* home, Range block, Caller caller) {
    Address to = address_of(home);
    while (block.size() > 2 * copying_step) {
        Span* span = large_block_at(block.pointer());
        if (span == nullptr) break;
        memcpy(pointer_to(to), block.pointer(), copying_step);
        if (!process_heap.free_front(span, block.begin + copying_step)) break;
        block.begin += copying_step;
        to += copying_step;
        settle(caller);
    }
    memcpy(pointer_to(to), block.pointer(), block.size());
    deallocate(block.pointer(), caller);
}

}  // namespace

void* reallocate(void* block, Bytes size, Caller caller) {
    if (size > largest_request) return nullptr;
    Bytes old_size = 0;
    if (const Tag tag = page_map.tag(address_of(block))) {
        old_size = small_block_size(block, tag);
        if (suits(old_size, size)) return block;
    } else if (Span* span = large_block_at(block)) {
        if (resize_in_place(span, size, caller)) return block;
        old_size = span->range().size();
    } else {
        old_size = foreign::usable_size("realloc", block);
    }
    void* home = new_home(old_size, size, caller);
    if (home == nullptr) return size <= old_size ? block : nullptr;
    move(home, Range::at(block, std::min(size, old_size)), caller);
    return home;
}

}  // namespace pinmalloc::heap
