#include "cache/core/hit.h"

#include "cache/core/drop.h"

namespace pinmalloc::cache {

void after_put(Entry& entry) {
    const SlowPath slow_path;
    Selection own;
    {
        const RegistryLock lock;
        registry.reconsider(entry);
        if (entry.state >= State::doomed) own = {entry.cache, entry.range()};
    }
    if (own.cache != nullptr) drop_doomed_and_wait(own);
    drop_backlog();
}

void end_hold(Entry& entry, HoldCount* count) {
    count != nullptr ? ++count->put_fenced.atomic() : --entry.shared_holds;
    if (entry.awaited || notices.pending != 0) after_put(entry);
}

bool search_and_hit(Cache& cache, const Request& request, pinmalloc_registration& registration) {
    ReaderSlot* slot = own_slot();
    if (slot == nullptr || slot->spare_holds.refilled_top() == nullptr || notices.pending != 0) {
        return false;
    }
    Entry* entry = cache.search(request);
    if (entry == nullptr) return false;
    // Once the registry has withdrawn the entry, nobody may join its readers.
    std::uint64_t readers = entry->readers;
    while (readers != 0 && !slot->is_among(readers) &&
           !entry->readers.compare_exchange_weak(readers, readers | slot->signature)) {
    }
    if (auto& hint = cache.hint_for(request); hint != entry) hint = entry;
    return try_hit(*slot, cache, *entry, request, registration);
}

bool put(Hold& hold, std::size_t serial) {
    if (!hold.serial.compare_exchange_strong(serial, serial + 1)) return false;
    ReaderSlot& slot = *hold.slot;
    if (slot.born_in != generation) return true;  // It is the parent's.
    Entry& entry = *hold.entry;
    HoldCount* count = hold.count;
    &slot == this_thread.slot ? slot.spare_holds.push(&hold)
                              : slot.spare_holds.push_from_elsewhere(&hold);
    end_hold(entry, count);
    return true;
}

}  // namespace pinmalloc::cache
