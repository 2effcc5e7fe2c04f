// An acquire that finds its entry, and a put: the paths that take no lock. reader_slots.h gives
// their protocols.
#pragma once

#include "cache/core/registry.h"

namespace pinmalloc::cache {

// Lowers a hold's count with a barrier, and drops the entry if that was awaited.
void end_hold(Entry& entry, HoldCount* count);
// For a put that has found the entry awaited, or something pending.
[[gnu::cold]] void after_put(Entry& entry);

// Several readers write to an entry only once in an epoch. A sole reader keeps its order exact.
inline void note_use(ReaderSlot& slot, Entry& entry, std::uint64_t readers) {
    const Tick epoch = notices.epoch;
    if (readers != slot.signature && entry.last_used > epoch) return;
    entry.last_used = slot.clock = std::max(slot.clock, epoch) + 1;
}

inline void count_hit(ReaderSlot& slot, Cache& cache) {
    if (cache.number < ReaderSlot::most_counted_caches) [[likely]] {
        slot.hits[cache.number].set(slot.hits[cache.number].get() + 1);
    } else {
        ++cache.contents.hits;
        ++slot.other_hits;
    }
}

// The entry may be any that was ever made, and may be reused at any moment. Its version shows
// whether what was read of it still held once the hold was counted. Needs a spare hold.
[[gnu::always_inline]] inline bool try_hit(ReaderSlot& slot, Cache& cache, Entry& entry,
                                           const Request& request,
                                           pinmalloc_registration& registration) {
    const unsigned version = entry.version;
    if (entry.cache != &cache || entry.is_inherited() || !entry.serves(request) ||
        !slot.is_among(entry.readers)) [[unlikely]] {
        return false;
    }
    HoldCount* count = &slot.count_for(entry);
    const unsigned taken = count->taken.get();
    if (count->entry.get() == &entry || taken == count->put_fenced.get()) [[likely]] {
        count->entry.set(&entry);
        count->taken.atomic().exchange(taken + 1);
    } else {
        count = nullptr;
        ++entry.shared_holds;
    }
    const std::uint64_t readers = entry.readers;
    if (!slot.is_among(readers) || entry.version != version) [[unlikely]] {
        end_hold(entry, count);
        return false;
    }
    note_use(slot, entry, readers);
    count_hit(slot, cache);
    slot.lend(entry, count, request.bytes, registration);
    return true;
}

// For a hit whose hint was wrong, or that is this thread's first on its entry.
bool search_and_hit(Cache& cache, const Request& request, pinmalloc_registration& registration);

// False if the hold is not this thread's to end without a barrier, or has ended.
inline bool try_put(Hold& hold, std::size_t serial) {
    if (hold.serial.load(std::memory_order_relaxed) != serial) [[unlikely]]
        return false;
    HoldCount* count = hold.count;
    if (hold.slot != this_thread.unfenced_slot || count == nullptr) [[unlikely]]
        return false;
    Entry& entry = *hold.entry;
    hold.serial.store(serial + 1, std::memory_order_release);
    hold.slot->spare_holds.push(&hold);
    count->taken.set(count->taken.get() - 1);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (entry.awaited || notices.pending != 0) [[unlikely]]
        after_put(entry);
    return true;
}

// From any thread. False if the hold has ended.
bool put(Hold& hold, std::size_t serial);

}  // namespace pinmalloc::cache
