#include "malloc/core/blocks.h"

#include <cstring>

#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {

Range small_block_around(const void* address) {
    return SlabHeap::block_around(address_of(address));
}

Range block_at(const void* address) {
    if (const Span* span = large_block_at(address)) return span->block();
    const Range block = small_block_around(address);
    return block.begin == address_of(address) ? block : Range{};
}

bool is_plain_memory(Range block) {
    constexpr auto harmless = PageMap::mapped_flag | static_cast<unsigned>(Mark::policy) |
                              static_cast<unsigned>(Mark::page_size) |
                              static_cast<unsigned>(Mark::lock);
    unsigned flags = 0;
    for_each_page(block, [&](Address page) { flags |= page_map.flags(page); });
    return (flags & ~harmless) == 0;
}

void* reallocate_through(Layer& layer, Range block, Bytes size, Caller caller) {
    if (suits(block.size(), size)) return block.pointer();
    const bool fits = size <= block.size();
    // Room for more keeps the copying linear when a block grows by small steps.
    const Bytes roomy = block.size() + block.size() / 4;
    void* moved = !fits && size < roomy ? layer.allocate({roomy}, caller) : nullptr;
    if (moved == nullptr) moved = layer.allocate({size}, caller);
    if (moved == nullptr) return fits ? block.pointer() : nullptr;
    memcpy(moved, block.pointer(), std::min(size, block.size()));
    layer.deallocate(block.pointer(), caller);
    return moved;
}

}  // namespace pinmalloc::heap
