#include "malloc/small/misuse.h"

#include "base/message.h"
#include "malloc/pages/process_heap.h"

namespace pinmalloc::heap::misuse {
namespace {

bool is_in_heap(Address address) { return (page_map.flags(address) & PageMap::mapped_flag) != 0; }

const Span* large_block_around(Address address) {
    for (Address page = address; is_in_heap(page); page -= Pages::size) {
        const Span* span = page_map.span(page);
        if (span != nullptr && span->state != Span::State::unused &&
            span->range().contains(address)) {
            return span->is_large_block() && span->block().contains(address) ? span : nullptr;
        }
    }
    return nullptr;
}

}  // namespace

void double_free(const void* block) {
    fatal("free(%p): double free: the block is already free", block);
}

void not_a_block(const char* function, const void* address) {
    const Address at = address_of(address);
    if (const Span* span = large_block_around(at)) {
        fatal("%s(%p): invalid pointer: it points %zu bytes inside the block at %p", function,
              address, at - span->block().begin, span->block().pointer());
    }
    if (is_in_heap(at) || (page_map.span(at) != nullptr && !os::is_mapped(at))) {
        fatal("%s(%p): double free: the memory is already free", function, address);
    }
    fatal("%s(%p): invalid pointer: not from malloc (the stack, static data or another allocator?)",
          function, address);
}

}  // namespace pinmalloc::heap::misuse
