#pragma once

#include <cstdint>

#include "malloc/pages/span.h"
#include "malloc/system/address_table.h"

namespace pinmalloc::heap {

class Slab;

// Says which threads and size class a page serves, in one word. 0 for all but slabs.
using Tag = std::uint32_t;

// What is known of each page. Any address may be looked up, from any thread.
class PageMap {
  public:
    // A flag of each page that the heap has mapped. The others are Marks.
    static constexpr std::uint8_t mapped_flag = 0x80;

    [[gnu::always_inline]] Tag tag(Address address,
                                   std::memory_order order = std::memory_order_relaxed) const {
        return tags_.get(address, order);
    }

    // This is current for the first and last page of a span. Elsewhere it is stale or null.
    Span* span(Address address) const { return spans_.get(address, std::memory_order_acquire); }

    // Null outside slabs.
    Slab* slab(Address address) const { return slabs_.get(address, std::memory_order_acquire); }

    std::uint8_t flags(Address address) const { return flags_.get(address); }

    // For a map other than malloc's, before its first mapping.
    void expect_scattered_ranges() {
        tags_.expect_scattered_ranges();
        spans_.expect_scattered_ranges();
        flags_.expect_scattered_ranges();
        slabs_.expect_scattered_ranges();
    }
    // Returns false if there is no memory for the map itself. One thread at a time may call it.
    bool add_mapping(Range range);

    void set_ends(Span* span) {
        spans_.set(span->begin, span);
        spans_.set(span->end - 1, span);
    }
    void set_slab(Range range, Slab* slab) { slabs_.fill(range, slab); }
    void set_tag(Range range, Tag tag) { tags_.fill(range, tag); }
    void set_flags(Range range, std::uint8_t flags) { flags_.fill(range, flags); }
    // Touches only the pages that the heap has mapped, and says whether there were any.
    bool add_flags(Range range, std::uint8_t flags);

    template <typename Visit>
    void for_each_mapped_page(Range range, Visit visit) const {
        flags_.for_each_covered(range, [&](Range covered) {
            for_each_page(covered, [&](Address page) {
                if ((flags(page) & mapped_flag) != 0) visit(page);
            });
        });
    }

  private:
    alignas(64) AddressTable<Tag, Pages::shift> tags_{1};
    AddressTable<Span*, Pages::shift> spans_{2};
    AddressTable<std::uint8_t, Pages::shift> flags_{3};
    AddressTable<Slab*, Pages::shift> slabs_{4};
};

}  // namespace pinmalloc::heap
