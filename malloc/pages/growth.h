#pragma once

#include "base/mutex.h"
#include "malloc/pages/page_map.h"
#include "malloc/system/huge_pages.h"

namespace pinmalloc::heap {

// Gets new pages from the kernel for every node's page heap, and keeps count of what is mapped.
class Growth {
  public:
    constexpr explicit Growth(PageMap& map) : map_(&map) {}

    // Both return at least `request` bytes that are entered in the page map, or an empty range. The
    // steps grow with the last size. A block that `may_grow` gets vacant addresses after it.
    Range grow(Bytes request, Bytes heap_size, bool may_grow);
    Range grow_at(Address begin, Bytes request, Bytes block_size);

    bool has_gap_at(Address address);
    // The block that ends there will not grow, so others may have the gap after it.
    void end_gap(Address address);

    // Whether a free run should give up its addresses, given that a hole costs a kernel mapping.
    bool should_unmap(Range run, Bytes shortest_hole);
    void note_unmapped(Range range);

    Bytes mapped() const { return mapped_; }

    Mutex mutex{LockRank::address_space};
    FrameAdvice advice;

  private:
    Bytes step(Bytes request, Bytes heap_size, Bytes limit) const;
    Range enter(Range range);

    PageMap* map_;
    Relaxed<Bytes> mapped_;
    Range newest_;
    AddressSpace space_;
};

}  // namespace pinmalloc::heap
