#pragma once

#include <algorithm>
#include <compare>

#include "malloc/system/address_space.h"

namespace pinmalloc::heap {

// A count of the heap's pages. They are larger than the kernel's usual ones, which keeps the page
// map small enough to stay in cache.
struct Pages {
    static constexpr unsigned shift = 14;
    static constexpr Bytes size = Bytes{1} << shift;

    static constexpr Pages in(Bytes bytes) { return {bytes >> shift}; }

    // Enough for `bytes`, and a whole number of the kernel's pages even where those are larger.
    static Pages to_hold(Bytes bytes) { return in(align_up(bytes, grain())); }
    static Bytes grain() { return std::max(size, page_size()); }

    constexpr Bytes bytes() const { return count << shift; }
    constexpr explicit operator bool() const { return count != 0; }

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that <=> is compared to.
    friend constexpr auto operator<=>(Pages, Pages) = default;
    friend constexpr Pages operator+(Pages a, Pages b) { return {a.count + b.count}; }
    friend constexpr Pages operator*(Pages a, std::size_t n) { return {a.count * n}; }
    friend constexpr Pages operator/(Pages a, std::size_t n) { return {a.count / n}; }
    // Stops at zero.
    friend constexpr Pages operator-(Pages a, Pages b) {
        return {a.count - std::min(a.count, b.count)};
    }
    constexpr void operator+=(Pages other) { *this = *this + other; }
    constexpr void operator-=(Pages other) { *this = *this - other; }

    std::size_t count = 0;
};

template <typename Visit>
void for_each_page(Range range, Visit visit) {
    for (Address at = align_down(range.begin, Pages::size); at < range.end; at += Pages::size) {
        visit(at);
    }
}

constexpr Pages frame_pages = Pages::in(frame_size);

// From this size on, glibc gives every block a mapping of its own, and unmaps it when it is freed.
constexpr Pages always_mapped_by_glibc = Pages::in(32_MiB);

// No request beyond this can succeed, and no sum of a few smaller ones overflows.
constexpr Bytes largest_request = Bytes{1} << 46;

}  // namespace pinmalloc::heap
