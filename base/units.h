// Sizes and address ranges.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>

namespace pinmalloc {

using Address = std::uintptr_t;
using Bytes = std::size_t;

constexpr Bytes operator""_KiB(unsigned long long n) { return n << 10; }
constexpr Bytes operator""_MiB(unsigned long long n) { return n << 20; }
constexpr Bytes operator""_GiB(unsigned long long n) { return n << 30; }

// `alignment` is a power of two.
constexpr Address align_down(Address value, Bytes alignment) { return value & ~(alignment - 1); }
constexpr Address align_up(Address value, Bytes alignment) {
    return align_down(value + alignment - 1, alignment);
}

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

template <typename T = void>
T* pointer_to(Address address) {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline Bytes page_size() {
    static constinit std::atomic<Bytes> known{0};
    Bytes size = known.load(std::memory_order_relaxed);
    if (size == 0) [[unlikely]]
        known.store(size = getpagesize(), std::memory_order_relaxed);
    return size;
}

// The addresses from `begin` up to, but without, `end`.
struct Range {
    Address begin = 0;
    Address end = 0;

    // A length that would wrap around stops at the top of the address space.
    static constexpr Range at(Address begin, Bytes length) {
        return {begin, begin + std::min(length, UINTPTR_MAX - begin)};
    }
    static Range at(const void* begin, Bytes length) { return at(address_of(begin), length); }

    void* pointer() const { return pointer_to(begin); }
    constexpr Bytes size() const { return end - begin; }
    constexpr bool empty() const { return begin >= end; }
    constexpr bool contains(Address address) const { return begin <= address && address < end; }
    constexpr bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
    constexpr bool overlaps(Range other) const { return !intersection(other).empty(); }

    constexpr Range intersection(Range other) const {
        const Range common{std::max(begin, other.begin), std::min(end, other.end)};
        return common.empty() ? Range{} : common;
    }

    // The smallest range that holds both.
    constexpr Range hull(Range other) const {
        if (empty() || other.empty()) return empty() ? other : *this;
        return {std::min(begin, other.begin), std::max(end, other.end)};
    }

    // Every page that this range touches.
    Range whole_pages() const {
        const Bytes page = page_size();
        const Address last_boundary = align_down(UINTPTR_MAX, page);
        return {align_down(begin, page), align_up(std::min(end, last_boundary), page)};
    }

    friend constexpr bool operator==(Range, Range) = default;
};

// Every address that a process can map. Handlers may round and add to this without overflow.
inline constexpr Range everywhere{0, Address{1} << 57};

}  // namespace pinmalloc
