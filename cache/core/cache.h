// One cache: a back end, its limits, and the entries that it holds.
#pragma once

#include <pinmalloc/cache.h>

#include <array>
#include <atomic>
#include <span>

#include "base/list.h"
#include "cache/core/entry.h"
#include "cache/core/lanes.h"
#include "cache/core/tree.h"

namespace pinmalloc::cache {

struct Load {
    Bytes bytes = 0;
    std::size_t count = 0;

    bool within(Load limit) const { return bytes <= limit.bytes && count <= limit.count; }
    Load plus(Bytes one_more) const { return {bytes + one_more, count + 1}; }
    Load minus(Bytes one_less) const { return {bytes - one_less, count - 1}; }
};

// A back end, with what only ours need.
struct Device {
    pinmalloc_backend backend{};
    std::size_t max_count = SIZE_MAX;
    const char* name = "the back end";
    void (*close)(void* context) = nullptr;
    bool usable_after_fork = true;
};

// What a cache knows of its entries, and a forked child forgets.
struct Contents {
    Tree<Entry, &Entry::by_address> cached;
    Tree<Entry, &Entry::by_age> queue;  // An entry may have been used since it took its place.
    List<Entry> doomed;
    List<Entry> refused;  // The device would not let them go.
    Load load;            // Every entry, from registering to dropping.
    Bytes growth_credit = 0;
    std::size_t misses = 0;
    std::size_t evictions = 0;
    std::size_t invalidations = 0;

    struct alignas(128) LaneCount {
        std::size_t value = 0;
    };
    std::array<LaneCount, Lanes::capacity> hits;

    std::size_t total_hits() const {
        std::size_t total = 0;
        for (const LaneCount& lane : hits) total += lane.value;
        return total;
    }
};

// Null, with the error set, on failure.
Cache* create(const Device& device, const pinmalloc_cache_limits* limits);
int destroy(Cache& cache);

}  // namespace pinmalloc::cache

struct pinmalloc_cache {
    using Entry = pinmalloc::cache::Entry;
    using Request = pinmalloc::cache::Request;

    // For each page, the entry that last served a request that began there. Any may be wrong.
    std::span<std::atomic<Entry*>> hints;
    unsigned page_shift = 0;
    unsigned born_in = 0;  // The generation that `contents` belong to.

    unsigned created_in = pinmalloc::cache::generation;
    pinmalloc::cache::Device device;
    pinmalloc::cache::Load limit;
    bool shares_budget = false;
    bool sees_releases = false;
    bool drops_in_reports = false;

    pinmalloc::Links<pinmalloc_cache> links;
    pinmalloc::cache::Contents contents;

    bool is_inherited() const { return born_in != pinmalloc::cache::generation; }

    // These need a lane, or the writer's lock.
    Entry* find(const Request& request) const {
        std::atomic<Entry*>& hint = hint_for(request);
        Entry* entry = hint.load(std::memory_order_relaxed);
        if (entry != nullptr && entry->cached_in == this &&
            entry->born_in == pinmalloc::cache::generation && entry->serves(request)) [[likely]] {
            return entry;
        }
        return search(request);
    }

    [[gnu::noinline]] Entry* search(const Request& request) const {
        if (is_inherited()) return nullptr;
        Entry* entry = contents.cached.find_containing(
            request.pages, [&](const Entry& each) { return each.serves(request); });
        if (entry != nullptr) hint_for(request).store(entry, std::memory_order_relaxed);
        return entry;
    }

    // Neighbouring pages get neighbouring hints, which keeps the table's touched part small.
    std::atomic<Entry*>& hint_for(const Request& request) const {
        const pinmalloc::Address page = request.pages.begin >> page_shift;
        const pinmalloc::Address offset = ((page >> 20) + request.access) * 0x9e3779b1;
        return hints[(page + offset) & (hints.size() - 1)];
    }
};
