#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/assert.h"
#include "malloc/pages/span.h"

namespace pinmalloc::heap {

class Slab;

// Says which threads and size class a page serves, in one word. 0 for all but slabs.
using Tag = std::uint32_t;

// What is known of each page, in two levels. Any address may be looked up, from any thread; changes
// other than to tags and flags are made under the page heap's lock.
class PageMap {
  public:
    // A flag of each page that the heap has mapped. The others are Marks.
    static constexpr std::uint8_t mapped_flag = 0x80;

    Tag tag(Address address, std::memory_order order = std::memory_order_relaxed) const {
        const Tags* tags = pointer_to<Tags>(leaf_address(address));
        asm("" : "+r"(tags));  // Or the compiler regroups the sum, at the cost of an addition.
        return (*tags)[index_in_leaf(address)].load(order);
    }

    // This is current for the first and last page of a span. Elsewhere it is stale or null.
    Span* span(Address address) const {
        return has_leaf(address) ? leaf(address).spans[index_in_leaf(address)] : nullptr;
    }

    // For an address that is known to be the heap's. Null outside slabs.
    Slab* slab(Address address) const {
        return leaf(address).slabs[index_in_leaf(address)].load(std::memory_order_acquire);
    }

    std::uint8_t flags(Address address) const {
        return has_leaf(address) ? flags_of(address).load(std::memory_order_relaxed) : 0;
    }

    // Returns false if there is no memory for the map itself.
    bool add_mapping(Range range);

    void set_ends(Span* span) { entry(span->begin) = entry(span->end - 1) = span; }
    void set_slab(Range range, Slab* slab);
    void set_tag(Range range, Tag tag);
    void set_flags(Range range, std::uint8_t flags);
    // Touches only the pages that the heap has mapped, and says whether there were any.
    bool add_flags(Range range, std::uint8_t flags);

    template <typename Visit>
    void for_each_mapped_page(Range range, Visit visit) const {
        constexpr Bytes reach = Bytes{1} << leaf_shift;
        range = range.intersection({0, highest_address});
        for (Address at = align_down(range.begin, reach); at < range.end; at += reach) {
            if (!has_leaf(at)) continue;
            for_each_page(range.intersection(Range::at(at, reach)), [&](Address page) {
                if ((flags(page) & mapped_flag) != 0) visit(page);
            });
        }
    }

  private:
    static constexpr unsigned leaf_shift = 32;
    static constexpr Address highest_address = (Address{1} << 48) - 1;
    static constexpr std::size_t leaf_pages = std::size_t{1} << (leaf_shift - Pages::shift);

    using Tags = std::array<std::atomic<Tag>, leaf_pages>;

    struct Leaf {
        Tags tags;
        std::array<Span*, leaf_pages> spans;
        std::array<std::atomic<Slab*>, leaf_pages> slabs;
        std::array<std::atomic<std::uint8_t>, leaf_pages> flags;
    };

    static std::size_t index_in_root(Address address) {
        return (address & highest_address) >> leaf_shift;
    }
    static std::size_t index_in_leaf(Address address) {
        return static_cast<std::uint32_t>(address) >> Pages::shift;
    }

    Address leaf_address(Address address) const {
        return address_of(this) + root_[index_in_root(address)];
    }
    // An entry is written once, so whoever knows that a leaf is there may read it plainly.
    bool has_leaf(Address address) const {
        return __atomic_load_n(&root_[index_in_root(address)], __ATOMIC_ACQUIRE) != 0;
    }
    Leaf& leaf(Address address) const { return *pointer_to<Leaf>(leaf_address(address)); }
    Span*& entry(Address address) {
        PINMALLOC_ASSERT(has_leaf(address));
        return leaf(address).spans[index_in_leaf(address)];
    }
    std::atomic<std::uint8_t>& flags_of(Address address) const {
        return leaf(address).flags[index_in_leaf(address)];
    }

    // The root holds offsets from `this`, so a missing leaf leads to these zeros, and free() needs
    // no test for it. Nothing writes them, so they take no memory.
    [[maybe_unused]] Tags no_tags_{};
    std::array<Address, (highest_address >> leaf_shift) + 1> root_{};
};

}  // namespace pinmalloc::heap
