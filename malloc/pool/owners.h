#pragma once

#include "malloc/pages/pages.h"
#include "malloc/system/address_table.h"

namespace pinmalloc::heap {

// For each page of a pool, what came with its piece. libpinmalloc-cache reads this itself, which
// spares each key a call.
struct PieceOwners {
    // Null outside the pieces.
    void* of(const void* address) const {
        return table.get_far(address_of(address) - bias, std::memory_order_acquire);
    }

    Address bias = 0;  // A device's addresses may be higher than the tables reach.
    AddressTable<void*, Pages::shift> table{0};
};

}  // namespace pinmalloc::heap
