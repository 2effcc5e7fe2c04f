// One cache: a back end, its limits, and the entries that it holds.
#pragma once

#include "base/clock.h"
#include "cache/core/entry.h"

namespace pinmalloc::cache {

struct Load {
    Bytes bytes = 0;
    std::size_t count = 0;

    bool within(Load limit) const { return bytes <= limit.bytes && count <= limit.count; }
    Load plus(Bytes one_more) const { return {bytes + one_more, count + 1}; }
    Load minus(Bytes one_less) const {
        PINMALLOC_ASSERT(bytes >= one_less && count > 0);
        return {bytes - one_less, count - 1};
    }
};

// A back end, with what only ours need.
struct Device {
    pinmalloc_backend backend{};
    std::size_t max_count = SIZE_MAX;
    const char* name = "the back end";
    void (*close)(void* context) = nullptr;
    // What other processes leave of the shared budget.
    Bytes (*allowance)() = [] { return SIZE_MAX; };
    bool usable_after_fork = true;
};

// What a cache knows of its entries, and a forked child forgets.
struct Contents {
    // Of two with the same local access, neither contains the other.
    Tree<Entry, &Entry::by_request> cached;
    Tree<Entry, &Entry::by_age_in_cache> queue;
    List<Entry> doomed;  // The deferred ones too.
    List<Entry> refused;
    Load load;  // Every entry, from registering to dropping.
    std::size_t dropping = 0;
    std::size_t pools = 0;
    Bytes growth_credit = 0;
    Relaxed<Bytes> last_room;          // For growth over the heap, as the last miss found it.
    std::atomic<std::size_t> hits{0};  // Add those in the reader slots.
    std::size_t misses = 0;
    std::size_t evictions = 0;
    std::size_t invalidations = 0;
};

// Null, with the error set, on failure.
Cache* create(const Device& device, const pinmalloc_cache_limits* limits);
int destroy(Cache& cache);

}  // namespace pinmalloc::cache

struct pinmalloc_cache {
    using Entry = pinmalloc::cache::Entry;
    using Request = pinmalloc::cache::Request;

    // For each page, the entry that last served a request that began there. Any may be wrong. All
    // caches share one table.
    pinmalloc::Published<Entry*>* hints = nullptr;
    std::size_t hint_mask = 0;
    std::size_t salt = 0;
    pinmalloc::Bytes page_mask = 0;

    unsigned number = 0;  // From 1. It passes on with this record.

    pinmalloc::Published<unsigned> refuses_overlaps;

    pinmalloc::cache::Device device;
    std::atomic<pinmalloc::Time>
        patience{};  // For a back end that sleeps in another thread's drop.
    pinmalloc::cache::Load limit;
    bool shares_budget = false;
    std::uint16_t created_in = 0;                 // A generation,
    pinmalloc::Published<std::uint16_t> born_in;  // and the one that `contents` belong to.
    pinmalloc::Links<pinmalloc_cache> links;

    alignas(128) pinmalloc::cache::Contents contents;

    bool is_exact(unsigned access) const {
        return ((access & Request::remote_rights) | refuses_overlaps) != 0;
    }

    // Where overlaps are refused, whole pages would keep out a buffer that shares one.
    Request request_for(pinmalloc::Range bytes, unsigned access) const {
        const pinmalloc::Bytes mask = refuses_overlaps != 0 ? 0 : page_mask;
        return {bytes,
                {bytes.begin & ~mask, (bytes.end + mask) & ~mask},
                access & ~PINMALLOC_ACCESS_VOUCHED,
                is_exact(access)};
    }

    // The one that would make this entry.
    Request request_for(const Entry& entry) const {
        return entry.is_for_piece() ? Request{entry.range(), entry.range(), entry.access(), true}
                                    : request_for(entry.range(), entry.access());
    }

    // Neighbouring pages get neighbouring hints, which keeps the table's touched part small.
    pinmalloc::Published<Entry*>& hint_for(const Request& request) const {
        return hint_for(request.bytes.begin,
                        request.access + (request.exact ? request.least.end >> 6 : 0));
    }
    pinmalloc::Published<Entry*>& hint_for(pinmalloc::Address address, std::size_t kind) const {
        return hints[((address >> 12) + ((address >> 32) + kind + salt) * 0x61c88647) & hint_mask];
    }

    // Only under the registry's lock is the answer sure.
    Entry* search(const Request& request) const {
        if (born_in != pinmalloc::cache::generation) return nullptr;
        const pinmalloc::Range just_after{request.least.begin,
                                          request.exact ? request.least.end + 1 : UINTPTR_MAX};
        for (const unsigned more : {0U, unsigned{PINMALLOC_ACCESS_LOCAL_WRITE}}) {
            Entry* entry = contents.cached.around(request.access | more, just_after).first;
            if (entry != nullptr && entry->serves(request)) return entry;
        }
        return nullptr;
    }
};
