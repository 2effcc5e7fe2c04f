// A registration, and the rules for which requests it may serve.
#pragma once

#include <pinmalloc/cache.h>

#include "base/list.h"
#include "base/wiped_in_child.h"
#include "cache/core/tree.h"

namespace pinmalloc::cache {

using Cache = ::pinmalloc_cache;
struct Piece;

// Logical time, for finding the least recently used.
using Tick = Address;

// Counts the forks above this process, from 1. What bears another number belongs to an ancestor. It
// is 0 in a child that has yet to notice that it is one.
inline constinit WipedInChild<std::uint16_t> generation_page;
static constexpr std::uint16_t& generation = generation_page.value;

// A device may have addresses beyond those that a report can name.
inline constexpr Range all_addresses{0, UINTPTR_MAX};

struct Request {
    // IBV_ACCESS_FLUSH_GLOBAL and IBV_ACCESS_FLUSH_PERSISTENT, which older headers lack.
    static constexpr unsigned flush_rights = 1 << 8 | 1 << 9;
    static constexpr unsigned remote_rights =
        PINMALLOC_ACCESS_REMOTE_WRITE | PINMALLOC_ACCESS_REMOTE_READ |
        PINMALLOC_ACCESS_REMOTE_ATOMIC | PINMALLOC_ACCESS_MW_BIND | flush_rights;

    // In an `access`, it stands for a piece of a pool. The bit is free, since no request keeps it.
    static constexpr unsigned whole_piece = PINMALLOC_ACCESS_VOUCHED;

    Range bytes;
    Range least;  // What its registration must cover: a piece, the pages, or else just the bytes.
    unsigned access = 0;
    // A remote key reaches all of its registration, so that must be just what was asked for. And
    // where a device refuses overlaps, a wider one would block its neighbours while it is held.
    bool exact = (access & remote_rights) != 0;
    Range pages() const { return least.whole_pages(); }
    bool is_for_piece() const { return (access & whole_piece) != 0; }
    bool is_private() const { return (access & PINMALLOC_ACCESS_PRIVATE) != 0; }
    unsigned rights() const { return access & ~unsigned{PINMALLOC_ACCESS_PRIVATE}; }

    bool is_served_by(Range registered, unsigned rights) const {
        if (!exact && (rights == access || rights == (access | PINMALLOC_ACCESS_LOCAL_WRITE)))
            return registered.contains(least);
        if ((rights & whole_piece) == 0) return exact && registered == least && rights == access;
        // A piece holds nothing but its pool's blocks, which were all given these rights.
        constexpr unsigned optional = remote_rights | PINMALLOC_ACCESS_LOCAL_WRITE | whole_piece;
        return registered.contains(least) && (access | (rights & optional)) == rights;
    }
};

// In the order of an entry's life. It skips those that do not apply.
enum class State : std::uint8_t {
    spare,
    registering,
    disturbed,  // A release has touched it while it is registering.
    cached,
    retired,   // Still held, but never handed out again.
    doomed,    // Idle, and waiting to be deregistered.
    deferred,  // The same, for a back end that no report may call.
    dropping,
    refused,  // The device would not let it go.
};

// What the misses that led to an entry tell the next one beside it. See growth.h.
struct Trail {
    Relaxed<unsigned> close_misses;  // In a row, each close to the entry of the one before.
    Relaxed<Bytes> longest_request;  // Among the last of them.
};

// Entries are reused but never unmapped, so a stale pointer to one is safe to examine.
struct alignas(64) Entry {
    // A hit reads only the members down to the key of `by_request`.
    std::atomic<std::uint64_t> readers{0};  // Their signatures; 0 unless it is cached.
    Published<Cache*> cache;
    pinmalloc_key key{};
    Published<Tick> last_used;
    Published<unsigned> version;       // Advances each time that it is cached.
    Published<std::uint16_t> born_in;  // A generation.
    std::atomic<bool> awaited{false};  // Each put must tell the registry.
    TreeNode<Entry> by_request;        // Grouped by access.
    Trail trail;
    Piece* owner = nullptr;  // Whose blocks have this entry's key.

    alignas(64) std::atomic<std::size_t> shared_holds{0};  // Those that no reader slot counts.
    std::uint64_t last_readers = 0;                        // What `readers` was when it retired.
    bool fenced = false;                                   // Every thread has seen `awaited`.
    bool queued = false;  // It is cached, and in line for eviction.
    State state = State::spare;
    pid_t dropper = 0;  // A thread.
    std::uint64_t drop_number = 0;
    Links<Entry> links;
    TreeNode<Entry> by_address;
    TreeNode<Entry> by_age;
    TreeNode<Entry> by_age_in_cache;

    Range range() const { return by_request.key(); }
    unsigned access() const { return by_request.group; }
    bool is_for_piece() const { return (access() & Request::whole_piece) != 0; }
    Bytes pinned_bytes() const { return range().whole_pages().size(); }
    bool serves(const Request& request) const { return request.is_served_by(range(), access()); }
    bool is_inherited() const { return born_in != generation; }
};

}  // namespace pinmalloc::cache
