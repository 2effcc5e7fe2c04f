#pragma once

#include "malloc/pages/page_map.h"
#include "malloc/system/address_space.h"
#include "malloc/system/huge_pages.h"
#include "malloc/system/os.h"

namespace pinmalloc::heap {

// Gets new pages from the kernel, in steps that grow with the heap.
struct Growth {
    // Returns at least `request` bytes that are entered in `map`, or an empty range.
    Range grow(PageMap& map, Bytes request) {
        const Bytes step = std::min(mapped.bytes() / 2, 32_MiB);
        Range range = space.map(align_up(std::max(request, step), huge_page_size), Pages::grain());
        if (range.empty()) range = space.map(request, Pages::grain());
        if (range.empty()) return {};
        if (!map.add_mapping(range)) {
            os::cancel_map(range);
            space.note_unmapped(range);
            return {};
        }
        huge_pages.advise(range, request);
        extent = extent.hull(range);
        mapped += Pages::in(range.size());
        return range;
    }

    Pages mapped;
    Range extent;  // Holds all that was ever mapped.
    HugePages huge_pages;
    AddressSpace space;
};

}  // namespace pinmalloc::heap
