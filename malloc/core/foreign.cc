#include "malloc/core/foreign.h"

#include "malloc/pages/process_heap.h"
#include "malloc/small/misuse.h"

namespace pinmalloc::heap::foreign {
namespace {

constinit std::atomic<const Allocator*> accepted{nullptr};

}  // namespace

void accept_blocks_of(const Allocator& allocator) { accepted = &allocator; }

Bytes usable_size(const char* function, const void* address) {
    const Allocator* allocator = accepted;
    const bool in_heap = (page_map.flags(address_of(address)) & PageMap::mapped_flag) != 0;
    const Bytes size = allocator != nullptr && !in_heap ? allocator->usable_size(address) : 0;
    if (size == 0) misuse::not_a_block(function, address);
    return size;
}

void deallocate(void* address, Caller caller) {
    usable_size("free", address);
    accepted.load()->deallocate(address, caller);
}

}  // namespace pinmalloc::heap::foreign
