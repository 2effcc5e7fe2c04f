#include "cache/core/lanes.h"

#include <sched.h>

#include <ctime>
#include <memory>

#include "base/mutex.h"

namespace pinmalloc::cache {
namespace {

alignas(128) constinit Mutex writer_mutex;

}  // namespace

Lane& own_lane() {
    if (this_thread.lane == nullptr) {
        this_thread.lane = &lanes.all[lanes.threads_seen++ % Lanes::capacity];
    }
    return *this_thread.lane;
}

// Only sleeping lets a thread of lower real-time priority finish.
void back_off(unsigned round) {
    constexpr unsigned spins = 1000;
    constexpr unsigned yields = 20;
    if (round < spins) return;
    if (round < spins + yields) {
        sched_yield();
        return;
    }
    const KeepErrno keep_errno;
    const NoCancellation no_cancellation;
    const timespec pause{.tv_sec = 0, .tv_nsec = 20'000};
    nanosleep(&pause, nullptr);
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
