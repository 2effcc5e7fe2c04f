#include "cache/core/hit.h"

#include "cache/core/drop.h"
#include "cache/core/monitor.h"

namespace pinmalloc::cache {

namespace {

bool try_hit(ReaderSlot& slot, Cache& cache, Entry& entry, const Request& request,
             pinmalloc_registration& registration) {
    const unsigned version = entry.version;
    if (entry.cache != &cache || entry.is_inherited() || !entry.serves(request)) return false;
    // Once the registry has withdrawn the entry, nobody may join its readers.
    for (std::uint64_t readers = entry.readers; !slot.is_among(readers);) {
        if (readers == 0) return false;
        if (entry.readers.compare_exchange_weak(readers, readers | slot.signature)) break;
    }
    HoldCount* count = count_hold(slot, entry);
    if (count == nullptr) ++entry.shared_holds;
    if (!confirm(slot, entry, version)) return end_hold(entry, count), false;
    grant(slot, cache, entry, count, request.bytes, registration);
    return true;
}

}  // namespace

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
    if (entry.awaited || notices.need_lock()) after_put(entry);
}

bool search_and_hit(Cache& cache, const Request& request, pinmalloc_registration& registration) {
    ReaderSlot* slot = own_slot();
    if (slot == nullptr || slot->spare_holds.refilled_top() == nullptr) return false;
    if ((notices.pending & Notices::monitored) != 0 && monitor::may_have_unread_event())
        return false;
    if (notices.need_lock()) return false;
    if (slot->fenced_hits >= most_fenced_hits) {
        slot->fenced_hits = 0;
        try_to_clear_hits_fence();
    }
    Published<Entry*>& hint = cache.hint_for(request);
    Entry* hinted = hint;
    if (hinted != nullptr && try_hit(*slot, cache, *hinted, request, registration)) return true;
    Entry* found = cache.search(request);
    if (found == nullptr) found = cache.search(registry.widened_to_piece(request));
    if (found == nullptr) return false;
    hint = found;
    // A hit that backs out may call a back end, and that may have taken the last spare hold.
    return slot->spare_holds.top() != nullptr &&
           try_hit(*slot, cache, *found, request, registration);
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
