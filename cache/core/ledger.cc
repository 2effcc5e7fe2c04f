#include "cache/core/ledger.h"

#include <memory>

#include "base/pool.h"

namespace pinmalloc::cache {
namespace {

void enqueue(Entry& entry) {
    entry.by_age.key = Range::at(entry.last_used, 1);
    entry.cache->contents.queue.insert(&entry);
    entry.queued = true;
}

void dequeue(Entry& entry) {
    if (std::exchange(entry.queued, false)) entry.cache->contents.queue.remove(&entry);
}

void recycle(Entry& entry) {
    Cache& cache = *entry.cache;
    cache.contents.load = cache.contents.load.minus(entry.pinned_bytes());
    if (cache.shares_budget) books.shared_load = books.shared_load.minus(entry.pinned_bytes());
    books.spare_entries.push_front(&entry);
}

template <typename T>
bool restock(List<T>& spares) {
    static constinit Arena arena;
    const WriterLock lock;
    if (T* item = spares.empty() ? arena.make<T>() : nullptr) {
        item->born_in = generation;
        spares.push_back(item);
    }
    return !spares.empty();
}

}  // namespace

bool restock() { return restock(books.spare_entries) && restock(books.spare_leases); }

Ledger::Ledger() {
    if (books.mailbox.empty()) return;
    stop_lanes();
    books.mailbox.collect([this](Range released) { invalidate(released); });
}

Ledger::Ledger(Cache& cache) : Ledger() {
    if (cache.is_inherited()) add(cache);
}

void Ledger::add(Cache& cache) {
    stop_lanes();
    std::construct_at(&cache.contents);
    cache.born_in = generation;
    books.caches.push_back(&cache);
}

Entry& Ledger::begin_registering(Cache& cache, Range range, unsigned access) {
    Entry& entry = *books.spare_entries.pop_front();
    entry.cache = &cache;
    entry.disturbed = false;
    // A hit that follows an old hint to this entry stops at its null `cached_in`.
    entry.by_address.key = range;
    entry.access = access;
    cache.contents.load = cache.contents.load.plus(entry.pinned_bytes());
    if (cache.shares_budget) books.shared_load = books.shared_load.plus(entry.pinned_bytes());
    books.registering.push_back(&entry);
    return entry;
}

void Ledger::abandon_registering(Entry& entry) {
    finish_registering(entry);
    recycle(entry);
}

void Ledger::finish_registering(Entry& entry) { books.registering.remove(&entry); }

void Ledger::keep(Entry& entry) {
    stop_lanes();
    auto& cached = entry.cache->contents.cached;
    const auto is_superseded = [&](const Entry& old) { return entry.serves(old.as_request()); };
    while (Entry* old = cached.find_overlapping(entry.range(), is_superseded)) retire(*old);
    cached.insert(&entry);
    entry.cached_in = entry.cache;
    entry.last_used = lanes.epoch;
    enqueue(entry);
}

void Ledger::take_back(Lease& lease) {
    stop_lanes();
    Entry& entry = *lease.entry;
    lease.lane->take_back(lease);
    entry.last_used = lanes.epoch;
    if (entry.holders != 0 || entry.queued) return;
    if (entry.cached_in != nullptr) {
        enqueue(entry);
    } else {
        doom(entry);
    }
}

void Ledger::retire(Entry& entry) {
    stop_lanes();
    entry.cache->contents.cached.remove(&entry);
    entry.cached_in = nullptr;
    dequeue(entry);
    if (entry.holders == 0) doom(entry);
}

void Ledger::doom(Entry& entry) {
    entry.cache->contents.doomed.push_front(&entry);
    if (books.doomed_count++ == 0) books.any_doomed = true;
}

void Ledger::invalidate(Range released) {
    for (Entry* entry : books.registering) entry->disturbed |= entry->range().overlaps(released);
    for (Cache* cache : books.caches) {
        while (Entry* entry = cache->contents.cached.find_overlapping(released)) {
            retire(*entry);
            ++cache->contents.invalidations;
            add_to_tally(&Tally::cache_invalidations);
        }
    }
}

void Ledger::retire_all(Cache& cache) {
    while (Entry* entry = cache.contents.cached.first()) retire(*entry);
}

// Hits leave the queue alone, so this is where it catches up with them. An entry in use leaves it
// until it is put back.
Entry* Ledger::oldest_idle(Cache& cache) {
    stop_lanes();
    while (Entry* entry = cache.contents.queue.first()) {
        const bool idle = entry->holders == 0;
        if (idle && entry->by_age.key.begin == entry->last_used) return entry;
        dequeue(*entry);
        if (idle) enqueue(*entry);
    }
    return nullptr;
}

Bytes Ledger::evict_entry(Entry& entry) {
    retire(entry);
    ++entry.cache->contents.evictions;
    add_to_tally(&Tally::cache_evictions);
    return entry.pinned_bytes();
}

void Ledger::begin_dropping(Entry& entry) {
    entry.cache->contents.doomed.remove(&entry);
    if (--books.doomed_count == 0) books.any_doomed = false;
    entry.drop_number = ++books.drops_begun;
    books.dropping.push_back(&entry);
}

void Ledger::finish_dropping(Entry& entry, bool deregistered) {
    books.dropping.remove(&entry);
    if (deregistered) {
        ++books.drops_finished;
        recycle(entry);
    } else {
        entry.cache->contents.refused.push_back(&entry);
    }
}

void Ledger::doom_refused(Cache& cache) {
    while (Entry* entry = cache.contents.refused.pop_front()) doom(*entry);
}

}  // namespace pinmalloc::cache
