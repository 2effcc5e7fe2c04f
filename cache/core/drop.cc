#include "cache/core/drop.h"

#include "cache/core/process.h"

namespace pinmalloc::cache {
namespace {

// A back end may use another cache, and must then not be entered again.
Entry* next_doomed(const Selection& selection) {
    if (selection.cache != nullptr) return selection.cache->contents.doomed.front();
    if (selection.in_backend) return registry.note_backlog(), nullptr;
    if (Entry* entry = registry.in(State::doomed).first_overlapping(selection.range)) return entry;
    Entry* entry = registry.in(State::deferred).first_overlapping(selection.range);
    if (entry == nullptr || !selection.in_report) return entry;
    return registry.note_backlog(), nullptr;
}

Entry* claim_doomed(const Selection& selection) {
    if (!registry.may_overlap(selection.range, {State::doomed, State::deferred})) return nullptr;
    const RegistryLock lock;
    if (selection.cache != nullptr && selection.cache->born_in != generation) return nullptr;
    Entry* entry = next_doomed(selection);
    if (entry != nullptr) registry.begin_dropping(*entry);
    return entry;
}

bool deregister(const Entry& entry) {
    const Cache& cache = *entry.cache;
    const pinmalloc_backend& backend = cache.device.backend;
    return backend.deregister_range(backend.context, entry.range().pointer(), entry.range().size(),
                                    entry.key) == 0;
}

// Whether a selected drop is under way that began no later than `newest`, which the first call
// sets.
bool is_dropping(const Selection& selection, std::uint64_t& newest) {
    if (!registry.may_overlap(selection.range, {State::dropping})) return false;
    const RegistryLock lock;
    newest = std::min(newest, registry.drops_begun);
    return registry.in(State::dropping).first_overlapping(selection.range, [&](const Entry& entry) {
        return entry.drop_number <= newest &&
               (selection.cache == nullptr || entry.cache == selection.cache) &&
               (!selection.in_report || drops_in_reports(*entry.cache));
    }) != nullptr;
}

void withdraw_all(Cache* cache_or_all) {
    const RegistryLock lock;
    if (cache_or_all == nullptr || cache_or_all->born_in == generation) {
        registry.retire_all(cache_or_all);
    }
}

}  // namespace

bool drop_doomed(Selection selection) {
    // Around the claim too, or a signal handler's release could wait for this very thread.
    const InBackend in_backend;
    bool any = false;
    while (Entry* entry = claim_doomed(selection)) {
        const bool deregistered = deregister(*entry);
        const RegistryLock lock;
        registry.finish_dropping(*entry, deregistered);
        any |= deregistered;
    }
    return any;
}

void drop_doomed_and_wait(Selection selection) {
    drop_doomed(selection);
    // Inside a back end, the drop to wait for might be this thread's own.
    if (selection.in_backend) return;
    std::uint64_t newest = UINT64_MAX;
    poll_until([&] { return !is_dropping(selection, newest); });
}

void drop_backlog() {
    if (notices.pending == 0) return;
    {
        const RegistryLock lock;
        registry.note_backlog();
    }
    drop_doomed({});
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
