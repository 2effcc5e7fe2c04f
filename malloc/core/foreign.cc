#include "malloc/core/foreign.h"

#include "malloc/core/host.h"
#include "malloc/pages/process_heap.h"
#include "malloc/small/misuse.h"

namespace pinmalloc::heap::foreign {

Bytes usable_size(const char* function, const void* address) {
    const bool in_heap = (page_map.flags(address_of(address)) & PageMap::mapped_flag) != 0;
    const Bytes size = in_heap ? 0 : host.size_of_foreign_block(address);
    if (size == 0) misuse::not_a_block(function, address);
    return size;
}

}  // namespace pinmalloc::heap::foreign
