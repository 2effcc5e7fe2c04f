// Each thread's reader slot: the holds that it has taken, and the releases that it has under way.
// A hit, its put and a report write only there.
//
// A hit counts its hold in its slot, and then looks whether the entry is still cached. The registry
// first withdraws an entry, and then looks at the counts. So either the hit backs out, or the
// registry sees the hold. It looks only at slots whose signature is in the entry's `readers`.
//
// That needs a barrier between the hit's two steps, which would be half of its cost. So a hit runs
// one only while `hits_fence` is set. Before the registry looks at another thread's counts it sets
// that flag, if it is clear, and has the kernel run the barrier that hits under way have left out.
// Any thread may clear the flag again, since its later hits see all that was withdrawn before. It
// waits until the flag has gone unused for a while, which keeps the kernel's barriers rare.
//
// A put lowers the count, and then looks whether the entry is `awaited`. The registry sets that,
// and then looks at the counts. The put has no barrier between its two steps; on the rare occasion
// that the registry finds another thread's hold, it has the kernel run one there, and looks again.
//
// A report notes its range in its slot, and then searches the registry. A miss enters the registry,
// and then looks at the slots. So either the report finds the entry, or the miss keeps nothing.
#pragma once

#include <array>
#include <span>

#include "base/attributes.h"
#include "base/spares.h"
#include "cache/core/entry.h"
#include "dispatch/thread_record.h"

namespace pinmalloc::cache {

// One thread's holds on one entry. While there are none, it may turn to another entry.
struct HoldCount {
    Untouched<Entry*> entry;
    Untouched<unsigned> taken;       // Less those that the owner has put back without a barrier.
    Untouched<unsigned> put_fenced;  // By any thread.
};

struct ReaderSlot;

// What a pinmalloc_registration points to.
struct alignas(64) Hold {
    std::atomic<std::size_t> serial{0};  // Odd while it is held, which is how a second put shows.
    ReaderSlot* slot = nullptr;
    HoldCount* count = nullptr;  // Null if it is among the entry's `shared_holds`.
    Published<Entry*> entry;
    Published<Address> begin;  // The bytes that were asked for.
    Published<Address> end;
    Hold* next_spare = nullptr;
    Hold* made_before = nullptr;
};

struct alignas(128) ReaderSlot {
    static constexpr std::size_t most_counted_caches = 4096;

    // A bit for its row and one for its column, in a grid of 32 by 32. Further slots share cells.
    std::uint64_t signature = 0;
    Tick clock = 0;
    unsigned fenced_hits = 0;
    Spares<Hold> spare_holds;

    alignas(64) Published<Address> releasing_begin;  // The hull of its open releases.
    std::atomic<Address> releasing_end{0};
    Published<unsigned> open_releases;
    unsigned cell = 0;
    std::uint16_t born_in = generation;
    std::size_t holds_taken_in = 0;          // From the arena or from other slots, under the lock.
    std::atomic<std::size_t> other_hits{0};  // In caches beyond those that it counts apart.
    ThreadRecord* record = nullptr;
    ReaderSlot* next_in_cell = nullptr;

    alignas(64) std::array<HoldCount, 1024> counts;
    std::array<Untouched<std::size_t>, most_counted_caches> hits;  // By the cache's number.

    HoldCount& count_for(const Entry& entry) {
        static_assert(sizeof(Entry) / alignof(Entry) % 2 == 1, "neighbours must use every count");
        return counts[address_of(&entry) / alignof(Entry) % counts.size()];
    }
    bool is_among(std::uint64_t readers) const { return (readers & signature) == signature; }

    // Needs a spare hold.
    void lend(Entry& entry, HoldCount* count, Range bytes, pinmalloc_registration& registration) {
        Hold& hold = *spare_holds.top();
        spare_holds.pop();
        hold.slot = this;
        hold.count = count;
        hold.entry = &entry;
        hold.begin = bytes.begin;
        hold.end = bytes.end;
        const std::size_t serial = hold.serial.load(std::memory_order_relaxed) + 1;
        PINMALLOC_ASSERT(serial % 2 == 1);
        hold.serial.store(serial, std::memory_order_release);
        const Range range = entry.range();
        registration = {entry.key, range.pointer(), range.size(), &hold, serial};
    }
};

struct ThreadState {
    ReaderSlot* slot = nullptr;
    ReaderSlot* unfenced_slot = nullptr;  // The same, where the kernel can run a barrier for it.
    unsigned backend_calls = 0;
    Published<bool> forking;
};
inline PINMALLOC_THREAD_LOCAL ThreadState this_thread;

inline constinit std::atomic<unsigned> highest_cache_number{0};

alignas(128) inline constinit std::atomic<bool> hits_fence{true};

void prepare_slots();
[[gnu::cold]] void try_to_clear_hits_fence();
// Null if memory has run out. Works in a signal handler.
ReaderSlot* own_slot();
void forget_slots_in_child();
std::size_t hits_in_slots(std::size_t cache_number);
std::uint64_t hits_in_all_caches();

// These take no lock. They nest, on one thread.
void open_release(Range range);
void close_release();
// Fills as much of `ranges` as it can. One that is open may be left out.
void sample_open_releases(std::span<Range> ranges);

// The rest need the registry's lock.
bool is_being_released(Range range);
// Ends the handing out of a cached entry, and makes every hold on it visible.
void withdraw_from_readers(Entry& entry);
// It may be wrong about a hold that another thread is beginning or ending.
bool looks_held(Entry& entry);
// This is not. If so, the entry is left `awaited`.
bool is_held(Entry& entry);
// False if memory has run out.
bool restock_holds(ReaderSlot& slot);
// The bytes of some hold that overlaps `range`, in `cache` or in any; or an empty range.
Range find_held_bytes(Range range, const Cache* cache);

}  // namespace pinmalloc::cache
