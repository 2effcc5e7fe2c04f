#pragma once

#include "base/mutex.h"
#include "malloc/pages/page_map.h"
#include "malloc/system/huge_pages.h"

namespace pinmalloc::heap {

// Gets new pages from the kernel for every node's page heap, and keeps count of what is mapped. Its
// lock guards the choice of addresses and the tables, and is not held while the kernel maps.
class Growth {
  public:
    // From this size on, a block that realloc has moved gets vacant addresses to grow into.
    static constexpr Bytes least_with_gap = 4_MiB;

    struct Grown {
        Range range;           // Entered in the page map. Empty on failure.
        bool has_gap = false;  // The block must then take all, or others would settle in its way.
    };

    constexpr explicit Growth(PageMap& map) : map_(&map) {}

    // At least `request` bytes, in steps that grow with the heap. Hold no lock.
    enum class For : std::uint8_t {
        anything,
        growing_block,
        buffer,  // Short spans then settle below it, so that it can be lengthened.
    };
    Grown grow(Bytes request, Bytes heap_size, For purpose = For::anything);
    // `least` to about `most` bytes where a mapping of the heap ends.
    Range grow_at(Address begin, Bytes least, Bytes most);

    // Whether a free run should give up its addresses, given that a hole costs a kernel mapping.
    bool should_unmap(Range run, Bytes shortest_hole);
    void note_unmapped(Range range);

    Bytes mapped() const { return mapped_; }
    // Under mlockall all that is mapped takes memory at once, and counts towards a small limit.
    bool is_locked() const { return is_locked_; }

    Mutex mutex{LockRank::address_space};
    HugePages huge_pages;

  private:
    Bytes boundary();
    Range map(Range claimed, bool anywhere);

    PageMap* map_;
    Relaxed<Bytes> mapped_;
    Relaxed<bool> is_locked_;
    AddressSpace space_;
};

}  // namespace pinmalloc::heap
