#include "cache/core/drop.h"

#include "cache/core/ledger.h"

namespace pinmalloc::cache {
namespace {

// A back end may use another cache, and must then not be entered again.
bool includes(const Selection& selection, const Cache& cache) {
    if (selection.cache != nullptr) return selection.cache == &cache;
    return !selection.in_backend && (!selection.in_report || cache.drops_in_reports);
}

Entry* claim_doomed(const Selection& selection) {
    const Ledger ledger;
    for (Cache* cache : books.caches) {
        if (!includes(selection, *cache)) continue;
        for (Entry* entry : cache->contents.doomed) {
            if (!entry->range().overlaps(selection.range)) continue;
            Ledger::begin_dropping(*entry);
            return entry;
        }
    }
    return nullptr;
}

bool deregister(const Entry& entry) {
    const pinmalloc_backend& backend = entry.cache->device.backend;
    return backend.deregister_range(backend.context, entry.range().pointer(), entry.range().size(),
                                    entry.key) == 0;
}

// The number of the newest selected drop that is under way, up to `limit`; 0 if there is none.
std::uint64_t newest_drop(const Selection& selection, std::uint64_t limit) {
    const Ledger ledger;
    std::uint64_t newest = 0;
    for (const Entry* entry : books.dropping) {
        if (entry->drop_number <= limit && includes(selection, *entry->cache) &&
            entry->range().overlaps(selection.range)) {
            newest = entry->drop_number;
        }
    }
    return newest;
}

void withdraw_all(const Cache* cache_or_all) {
    Ledger ledger;
    for (Cache* cache : books.caches) {
        if (cache_or_all != nullptr && cache != cache_or_all) continue;
        ledger.retire_all(*cache);
        Ledger::doom_refused(*cache);
    }
}

}  // namespace

void drop_doomed(Selection selection) {
    // Around the claim too, or a signal handler's release could wait for this very thread.
    const InBackend in_backend;
    while (Entry* entry = books.need_attention() ? claim_doomed(selection) : nullptr) {
        const bool deregistered = deregister(*entry);
        const Ledger ledger;
        Ledger::finish_dropping(*entry, deregistered);
    }
}

void drop_doomed_and_wait(Selection selection) {
    drop_doomed(selection);
    // Inside a back end, the drop to wait for might be this thread's own.
    if (selection.in_backend) return;
    const std::uint64_t awaited = newest_drop(selection, UINT64_MAX);
    if (awaited == 0) return;
    for (unsigned round = 0; newest_drop(selection, awaited) != 0; ++round) back_off(round);
}

void flush(Cache* cache_or_all) {
    const SlowPath slow_path;
    withdraw_all(cache_or_all);
    drop_doomed_and_wait({.cache = cache_or_all});
}

void flush_for_quiesce() {
    const SlowPath slow_path;
    withdraw_all(nullptr);
    drop_doomed({});
}

}  // namespace pinmalloc::cache
