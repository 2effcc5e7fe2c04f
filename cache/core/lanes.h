// The lock of all caches. A hit locks only its thread's lane, and writes only there, so threads do
// not slow each other even on one registration. Whatever changes a cache first stops every lane.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "base/attributes.h"
#include "base/clock.h"
#include "base/guards.h"
#include "base/list.h"
#include "cache/core/entry.h"
#include "cache/core/tree.h"

namespace pinmalloc::cache {

struct Lane;

// One hold on an entry. It begins fresh, known to its lane alone, and is counted in the entry's
// `holders` only if it is still there when the lanes are next stopped.
struct alignas(128) Lease {
    Lane* lane = nullptr;  // For ever.
    unsigned born_in = 0;  // A generation.
    bool counted = false;
    std::size_t serial = 0;  // Advances with each put, which is how a second one shows.
    Entry* entry = nullptr;
    Links<Lease> links;
    TreeNode<Lease> by_address;  // Its key is the bytes that were asked for.
};

struct alignas(128) Lane {
    std::atomic<bool> taken{false};
    Tick clock = 0;
    List<Lease> spare;
    List<Lease> fresh;
    Tree<Lease, &Lease::by_address> counted;

    unsigned index() const;

    // Needs a spare lease.
    Lease& lend(Entry& entry, Range bytes) {
        Lease* lease = spare.pop_front();
        lease->entry = &entry;
        lease->counted = false;
        lease->by_address.key = bytes;
        fresh.push_front(lease);
        return *lease;
    }

    void take_back(Lease& lease) {
        if (lease.counted) {
            counted.remove(&lease);
            lease.entry->holders.fetch_sub(1, std::memory_order_relaxed);
        } else {
            fresh.remove(&lease);
        }
        ++lease.serial;
        spare.push_front(&lease);
    }

    void note_use(Entry& entry);
    void count_fresh_leases();
};

struct Lanes {
    static constexpr unsigned capacity = 64;  // Further threads share.

    std::array<Lane, capacity> all;
    std::atomic<bool> stopped{false};
    std::atomic<std::size_t> threads_seen{0};
    Tick epoch = 0;  // When they were last stopped.

    std::span<Lane> in_use() { return {all.data(), std::min<std::size_t>(threads_seen, capacity)}; }
};
inline constinit Lanes lanes;

struct ThreadState {
    Lane* lane = nullptr;
    // While this is set, a report can only come from a signal handler, and must take no lock.
    std::atomic<bool> locking{false};
    unsigned backend_calls = 0;

    void set_locking(bool value) {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        locking.store(value, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }
};
inline PINMALLOC_THREAD_LOCAL ThreadState this_thread;

Lane& own_lane();

class InLane : Immovable {
  public:
    explicit InLane(Lane& lane) : lane_(lane) {
        this_thread.set_locking(true);
        if (lane.taken.exchange(true)) [[unlikely]] {
            wait_for_turn(lane);
        } else if (lanes.stopped) [[unlikely]] {
            lane.taken = false;
            wait_for_turn(lane);
        }
    }
    ~InLane() {
        lane_.taken.store(false, std::memory_order_release);
        this_thread.set_locking(false);
    }

  private:
    [[gnu::cold]] static void wait_for_turn(Lane& lane);

    Lane& lane_;
};

// Keeps out other writers. Nothing under it allocates or calls a back end, so a report may wait for
// it even inside another allocator's lock.
class WriterLock : Immovable {
  public:
    WriterLock();
    ~WriterLock();

    // Keeps out hits too, from now on, and makes every entry's `holders` exact.
    void stop_lanes();

  private:
    bool stopped_ = false;
};

// For a forked child.
void reset_lanes();

inline unsigned Lane::index() const { return this - lanes.all.data(); }

// Once two lanes have used an entry in one epoch, neither writes to it until the next.
inline void Lane::note_use(Entry& entry) {
    constexpr auto relaxed = std::memory_order_relaxed;
    const std::uint8_t last_lane = entry.last_lane.load(relaxed);
    if (last_lane != index() && entry.last_used.load(relaxed) > lanes.epoch) {
        if (last_lane != Entry::several_lanes) entry.last_lane.store(Entry::several_lanes, relaxed);
        return;
    }
    clock = std::max(clock, lanes.epoch) + 1;
    entry.last_used.store(clock, relaxed);
    entry.last_lane.store(index(), relaxed);
}

}  // namespace pinmalloc::cache
