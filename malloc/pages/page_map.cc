#include "malloc/pages/page_map.h"

namespace pinmalloc::heap {

bool PageMap::add_mapping(Range range) {
    if (!tags_.cover(range) || !spans_.cover(range) || !flags_.cover(range) || !slabs_.cover(range))
        return false;
    set_flags(range, mapped_flag);
    return true;
}

bool PageMap::add_flags(Range range, std::uint8_t flags) {
    bool found = false;
    for_each_mapped_page(range, [&](Address page) {
        flags_.at(page).fetch_or(flags, std::memory_order_relaxed);
        found = true;
    });
    return found;
}

}  // namespace pinmalloc::heap
