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
        slot.hits[cache.number] = slot.hits[cache.number] + 1;
    } else {
        ++cache.contents.hits;
        ++slot.other_hits;
    }
}

// A hit has four steps. Its entry may be any that was ever made, and may be reused at any moment,
// so first it notes the version and checks that the entry serves it. These are the other three.

// Null if the slot's count is busy with another entry.
inline HoldCount* count_hold(ReaderSlot& slot, Entry& entry) {
    HoldCount& count = slot.count_for(entry);
    const unsigned taken = count.taken;
    // Entries share counts, so whether it was another's cannot be predicted. That it is idle can.
    if (taken != count.put_fenced && count.entry != &entry) [[unlikely]]
        return nullptr;
    count.entry = &entry;
    count.taken = taken + 1;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (hits_fence) [[unlikely]] {
        count.taken.atomic().exchange(taken + 1);
        ++slot.fenced_hits;
    }
    return &count;
}

// Whether what was read of the entry still holds, now that it cannot be dropped.
inline bool confirm(ReaderSlot& slot, Entry& entry, unsigned version) {
    const std::uint64_t readers = entry.readers;
    if (!slot.is_among(readers) || entry.version != version) [[unlikely]]
        return false;
    note_use(slot, entry, readers);
    return true;
}

// Needs a spare hold.
inline void grant(ReaderSlot& slot, Cache& cache, Entry& entry, HoldCount* count, Range bytes,
                  pinmalloc_registration& registration) {
    count_hit(slot, cache);
    slot.lend(entry, count, bytes, registration);
}

// After this many hits with a barrier, one goes the long way, and asks whether they still need it.
inline constexpr unsigned most_fenced_hits = 1024;

// For any hit but the commonest: one that is exact, has a wrong hint, or is this thread's first.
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
    count->taken = count->taken - 1;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (entry.awaited || notices.need_lock()) [[unlikely]]
        after_put(entry);
    return true;
}

// From any thread. False if the hold has ended.
bool put(Hold& hold, std::size_t serial);

}  // namespace pinmalloc::cache
