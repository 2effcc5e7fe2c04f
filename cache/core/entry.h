// A registration, and the rules for which requests it may serve.
#pragma once

#include <pinmalloc/cache.h>

#include <atomic>
#include <cstdint>

#include "base/list.h"
#include "base/units.h"
#include "cache/core/tree.h"

namespace pinmalloc::cache {

using Cache = ::pinmalloc_cache;

// Logical time, for finding the least recently used.
using Tick = Address;

// Counts the forks above this process. What bears an older number belongs to an ancestor.
inline constinit unsigned generation = 0;

struct Request {
    // IBV_ACCESS_FLUSH_GLOBAL and IBV_ACCESS_FLUSH_PERSISTENT, which older headers lack.
    static constexpr unsigned flush_rights = 1 << 8 | 1 << 9;
    static constexpr unsigned remote_rights =
        PINMALLOC_ACCESS_REMOTE_WRITE | PINMALLOC_ACCESS_REMOTE_READ |
        PINMALLOC_ACCESS_REMOTE_ATOMIC | PINMALLOC_ACCESS_MW_BIND | flush_rights;

    Range bytes;
    Range pages;
    unsigned access = 0;

    bool is_remote() const { return (access & remote_rights) != 0; }
    bool is_private() const { return (access & PINMALLOC_ACCESS_PRIVATE) != 0; }

    // A remote key reaches all of its registration, so that must be just what was asked for.
    bool is_served_by(Range registered, unsigned rights) const {
        if (is_remote()) return registered == pages && rights == access;
        return registered.contains(pages) &&
               (rights == access || rights == (access | PINMALLOC_ACCESS_LOCAL_WRITE));
    }
};

// An entry is registering, then cached, then retired, then doomed, then dropping. It may skip the
// second and third. One that is retired is still in use, but is never handed out again.
struct alignas(64) Entry {
    static constexpr std::uint8_t several_lanes = UINT8_MAX;

    // A hit touches only the members down to the key of `by_address`, which fill one cache line.
    const Cache* cached_in = nullptr;  // Null unless it may be handed out.
    unsigned born_in = 0;              // A generation.
    unsigned access = 0;
    pinmalloc_key key{};
    std::atomic<Tick> last_used{0};
    std::atomic<unsigned> holders{0};  // Its counted leases.
    std::atomic<std::uint8_t> last_lane{0};
    bool queued = false;     // It is cached, and in line for eviction.
    bool disturbed = false;  // A release touched it while it was registering.
    TreeNode<Entry> by_address;

    TreeNode<Entry> by_age;
    Links<Entry> links;
    Cache* cache = nullptr;
    std::uint64_t drop_number = 0;

    Range range() const { return by_address.key; }
    Bytes pinned_bytes() const { return range().whole_pages().size(); }
    Request as_request() const { return {range(), range(), access}; }
    bool serves(const Request& request) const { return request.is_served_by(range(), access); }
};

}  // namespace pinmalloc::cache
