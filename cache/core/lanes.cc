#include "cache/core/lanes.h"

#include <memory>

#include "base/mutex.h"

namespace pinmalloc::cache {
namespace {

alignas(128) constinit Mutex writer_mutex{LockRank::cache};

}  // namespace

Lane& own_lane() {
    if (this_thread.lane == nullptr) {
        this_thread.lane = &lanes.all[lanes.threads_seen++ % Lanes::capacity];
    }
    return *this_thread.lane;
}

void Lane::count_fresh_leases() {
    while (Lease* lease = fresh.pop_front()) {
        lease->counted = true;
        lease->entry->holders.fetch_add(1, std::memory_order_relaxed);
        counted.insert(lease);
    }
}

void InLane::wait_for_turn(Lane& lane) {
    const Locked no_writer(writer_mutex);
    for (unsigned round = 0; lane.taken.exchange(true); ++round) back_off(round);
}

WriterLock::WriterLock() {
    this_thread.set_locking(true);
    writer_mutex.lock();
}

WriterLock::~WriterLock() {
    if (stopped_) lanes.stopped.store(false, std::memory_order_release);
    writer_mutex.unlock();
    this_thread.set_locking(false);
}

void WriterLock::stop_lanes() {
    if (std::exchange(stopped_, true)) return;
    lanes.stopped = true;
    Tick latest = lanes.epoch;
    for (Lane& lane : lanes.in_use()) {
        for (unsigned round = 0; lane.taken; ++round) back_off(round);
        lane.count_fresh_leases();
        latest = std::max(latest, lane.clock);
    }
    lanes.epoch = latest + 1;
}

void reset_lanes() {
    writer_mutex.reset();
    std::construct_at(&lanes);
    this_thread.lane = nullptr;
}

}  // namespace pinmalloc::cache
