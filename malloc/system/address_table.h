#pragma once

#include <sys/mman.h>

#include <atomic>
#include <optional>

#include "base/assert.h"
#include "base/attributes.h"
#include "base/pool.h"
#include "base/relaxed.h"
#include "malloc/system/os.h"

namespace pinmalloc::heap {

// A value for each 2^shift bytes of the address space, zero until it is set. Any thread may look up
// any address. cover() needs a lock of the caller's.
//
// The heap grows upwards from one address, so its entries are one flat array that grows with it.
// That costs one load a look-up, and no address space ahead of need, which mlockall would count.
// What the kernel puts elsewhere gets a table of two levels. An entry never moves between the two.
template <typename T, unsigned shift>
class AddressTable {
  public:
    // Each table of a heap has a `slot` of its own: the place of its array, below the heap.
    constexpr explicit AddressTable(unsigned slot) : slot_(slot) {}

    // Before the first cover(). It then makes no flat array.
    void expect_scattered_ranges() { frozen_ = true; }

    [[gnu::always_inline]] T get(Address address,
                                 std::memory_order order = std::memory_order_relaxed) const {
        if (std::size_t index = 0; is_near(address, index)) [[likely]]
            return near_[index].load(order);
        asm("" : "+r"(address));  // Or gcc keeps a copy of the page number, which costs every free.
        return get_far(address, order);
    }
    // All that a table of scattered ranges needs.
    [[gnu::always_inline]] T get_far(Address address, std::memory_order order) const {
        const Entry* entry = find_far(address);
        return entry != nullptr ? entry->load(order) : T{};
    }

    // For an address that is covered.
    std::atomic<T>& at(Address address) const {
        std::size_t index = 0;
        Entry* entry = is_near(address, index) ? near_ + index : find_far(address);
        PINMALLOC_ASSERT(entry != nullptr);
        return *entry;
    }
    void set(Address address, T value) { at(address).store(value, std::memory_order_release); }

    // For a range that is covered.
    void fill(Range range, T value) {
        const bool is_flat = near().contains(range);
        Entry* entry = &at(range.begin);
        for (Address page = range.begin; page < range.end; page += Bytes{1} << shift)
            (is_flat ? *entry++ : at(page)).store(value, std::memory_order_release);
    }

    // Returns false if there is no memory for the entries.
    bool cover(Range range) {
        if (first_ == 0) store(first_, range.begin >> shift);
        if (near().contains(range)) return true;
        if (const auto extended = extend_near(range)) return *extended;
        if (!cover_far(range)) return false;
        frozen_ |= range.overlaps(Range::at(first_ << shift, reach));
        return true;
    }

    // Calls `visit(Range)`, in order, for the parts of `range` that may have entries.
    template <typename Visit>
    void for_each_covered(Range range, Visit visit) const {
        const Range flat = near();
        for_each_far(range.intersection({0, flat.begin}), visit);
        visit(range.intersection(flat));
        for_each_far(range.intersection({flat.end, address_limit}), visit);
    }

  private:
    using Entry = std::atomic<T>;
    using Root = std::atomic<Entry*>;

    static constexpr Address address_limit = Address{1} << 48;
    static constexpr Bytes leaf_reach = 4_GiB;
    static constexpr Bytes reach = 4096_GiB;  // Of the flat array.
    static constexpr Bytes slot_size = 4_GiB;
    static_assert((reach >> shift) * sizeof(Entry) <= slot_size);

    [[gnu::always_inline]] bool is_near(Address address, std::size_t& index) const {
        // The count comes first: until it is set, the other two members may be changing.
        const std::size_t count = count_.load(std::memory_order_acquire);
        index = (address >> shift) - load(first_);
        return index < count;
    }

    [[gnu::always_inline]] Entry* find_far(Address address) const {
        const Root* root = root_.load(std::memory_order_acquire);
        if (root == nullptr || address >= address_limit) return nullptr;
        Entry* leaf = root[address / leaf_reach].load(std::memory_order_acquire);
        return leaf != nullptr ? leaf + ((address % leaf_reach) >> shift) : nullptr;
    }

    Range near() const {
        const std::size_t count = count_.load(std::memory_order_acquire);
        return count != 0 ? Range::at(first_ << shift, count << shift) : Range{};
    }

    // Whether there was memory for it; nothing if the array cannot reach there at all.
    std::optional<bool> extend_near(Range range) {
        const Address base = first_ << shift;
        const Bytes distance = (slot_ + 1) * slot_size;
        if (frozen_ || base <= distance || !Range::at(base, reach).contains(range)) return {};
        const Address array = align_down(base - distance, page_size());
        const Bytes old_size = count_.load(std::memory_order_relaxed) * sizeof(Entry);
        const Bytes ahead = align_up(range.end - base, 64_MiB);
        const Bytes size = align_up((ahead >> shift) * sizeof(Entry), page_size());
        const Range more{array + old_size, array + size};
        const Address got = map_pages(more.begin, more.size(), MAP_NORESERVE);
        if (got == 0) return false;
        if (got != more.begin) {
            os::cancel_map(Range::at(got, more.size()));
            return {};
        }
        if (old_size == 0) near_ = pointer_to<Entry>(array);
        count_.store(size / sizeof(Entry), std::memory_order_release);
        return true;
    }

    template <typename Element>
    static bool provide(std::atomic<Element*>& array, std::size_t length) {
        if (array == nullptr) array = static_cast<Element*>(map_sparse(length * sizeof(Element)));
        return array != nullptr;
    }

    bool cover_far(Range range) {
        if (!provide(root_, address_limit / leaf_reach)) return false;
        for (std::size_t i = range.begin / leaf_reach; i <= (range.end - 1) / leaf_reach; ++i) {
            if (!provide(root_.load()[i], leaf_reach >> shift)) return false;
        }
        return true;
    }

    template <typename Visit>
    void for_each_far(Range range, Visit& visit) const {
        const Root* root = root_.load(std::memory_order_acquire);
        if (root == nullptr) return;
        for (Address at = align_down(range.begin, leaf_reach); at < range.end; at += leaf_reach) {
            if (root[at / leaf_reach] != nullptr) visit(range.intersection({at, at + leaf_reach}));
        }
    }

    std::atomic<std::size_t> count_{0};
    std::size_t first_ = 0;
    Entry* near_ = nullptr;
    std::atomic<Root*> root_{nullptr};
    unsigned slot_;
    bool frozen_ = false;  // The flat array would grow over entries of the other table.
};

}  // namespace pinmalloc::heap
