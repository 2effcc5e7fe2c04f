// A table of handlers, for the subscribers and for UCX's events. Calling them takes no lock, so it
// works in a signal handler, and a handler may change the table.
//
// Removal is final (rule 7). A caller first notes in its own record that it is inside a slot, and
// then looks whether the slot is still filled. A remover first empties the slot, and then looks at
// every record. So either the caller sees the slot empty, or the remover sees the caller and waits.
#pragma once

#include <bitset>
#include <climits>
#include <span>

#include "base/clock.h"
#include "base/mutex.h"
#include "dispatch/thread_record.h"

namespace pinmalloc {

// Which handlers a call is for.
struct Audience {
    unsigned events = 1;
    std::uint64_t newest = 0;  // Handlers are numbered as they come, from 1.
    int lowest_priority = INT_MIN;
    int highest_priority = INT_MAX;
    std::uint64_t oldest = 1;
};

// Its slots use each record's presence from `first` on. `publish` gets the events that any handler
// wants, under the table's lock.
template <typename Handler, std::size_t capacity, std::size_t first, void (*publish)(unsigned)>
class HandlerTable {
  public:
    // 0, ENOSPC, or EEXIST if the table has a handler that `clashes`.
    int add(const Handler& handler, unsigned events, int priority, const ThreadRecords& records,
            auto clashes) {
        const Locked locked(mutex_);
        for (const Slot& slot : slots()) {
            if (slot.events != 0 && clashes(slot.handler)) return EEXIST;
        }
        const auto slot =
            std::ranges::find_if(slots_, [&](Slot& each) { return is_vacant(each, records); });
        if (slot == slots_.end()) return ENOSPC;
        ever_used_ = std::max<std::size_t>(ever_used_, index_of(*slot) + 1);
        slot->handler = handler;
        slot->priority = priority;
        slot->serial = newest_ + 1;
        slot->events = events;
        publish_events();
        ++newest_;  // Last, so that a caller who reads this number also finds the handler.
        return 0;
    }

    // Takes `events` from each handler that `matches`, and returns once no other thread is in one,
    // even if it was already gone. Returns whether there was any. `own` is this thread's record.
    bool remove(unsigned events, const ThreadRecords& records, ThreadRecord* own, auto matches) {
        std::bitset<capacity> draining;
        {
            const Locked locked(mutex_);
            for (Slot& slot : slots()) {
                if (!matches(slot.handler) || is_vacant(slot, records)) continue;
                ++slot.removers;
                slot.events &= ~events;
                draining[index_of(slot)] = true;
                if (is_in(own, slot)) presence(*own, slot) = Presence::leaving;
            }
            publish_events();
        }
        for (Slot& slot : slots()) {
            if (!draining[index_of(slot)]) continue;
            // Threads that remove the handler from within must not wait for each other.
            const Presence awaited = is_in(own, slot) ? Presence::inside : Presence::leaving;
            records.for_each([&](ThreadRecord& record) {
                poll_until([&] { return !is_in(&record, slot, awaited); });
            });
            --slot.removers;
        }
        return draining.any();
    }

    std::uint64_t newest() const { return newest_; }

    // Calls `call(const Handler&)` by priority, and among equals in the order of adding.
    [[gnu::always_inline]] void for_each(Audience audience, ThreadRecord& own, auto call) {
        Turn turn{.rank = rank_of(audience.lowest_priority, 0)};
        while (!turn.is_last && (turn = turn_after(turn.rank, audience)).slot != nullptr) {
            std::atomic<Presence>& here = presence(own, *turn.slot);
            const bool outermost = here.load(std::memory_order_relaxed) == Presence::outside;
            if (outermost) here = Presence::inside;
            if ((turn.slot->events & audience.events) != 0 &&
                turn.slot->serial == static_cast<std::uint64_t>(turn.rank))
                call(turn.slot->handler);
            if (outermost) here.store(Presence::outside, std::memory_order_release);
        }
    }

    void after_fork_in_child() {
        mutex_.reset();
        for (Slot& slot : slots()) slot.removers = 0;
        const Locked locked(mutex_);
        publish_events();
    }

  private:
    // The priority above the serial, which no two handlers share.
    using Rank = __int128_t;
    static Rank rank_of(int priority, std::uint64_t serial) {
        return Rank{priority} << 64 | serial;
    }

    struct Slot {
        std::atomic<unsigned> events{0};  // Set last, and 0 while there is no handler.
        std::atomic<int> priority{0};
        std::atomic<std::uint64_t> serial{0};
        std::atomic<unsigned> removers{0};
        Handler handler{};
    };

    struct Turn {
        Rank rank;
        Slot* slot = nullptr;
        bool is_last = false;  // Handlers that are added meanwhile are not in the audience.
    };

    // Searching anew for each turn needs no sorted list, which a handler could change under us.
    [[gnu::always_inline]] Turn turn_after(Rank last, Audience audience) {
        Turn next{.rank = rank_of(audience.highest_priority, UINT64_MAX)};
        std::size_t left = 0;
        for (Slot& slot : slots()) {
            if ((slot.events & audience.events) == 0) continue;
            const std::uint64_t serial = slot.serial;
            const Rank rank = rank_of(slot.priority, serial);
            if (serial < audience.oldest || serial > audience.newest || rank <= last) continue;
            ++left;
            if (rank < next.rank) next = {rank, &slot};
        }
        next.is_last = left == 1;
        return next;
    }

    std::span<Slot> slots() { return {slots_.data(), ever_used_.load()}; }
    std::size_t index_of(const Slot& slot) const { return &slot - slots_.data(); }

    std::atomic<Presence>& presence(ThreadRecord& record, const Slot& slot) const {
        return record.presence[first + index_of(slot)];
    }
    bool is_in(ThreadRecord* record, const Slot& slot, Presence up_to = Presence::leaving) const {
        const Presence found = record != nullptr ? presence(*record, slot).load() : Presence{};
        return found != Presence::outside && found <= up_to;
    }
    bool is_vacant(const Slot& slot, const ThreadRecords& records) const {
        return slot.events == 0 && slot.removers == 0 &&
               !records.any([&](ThreadRecord& record) { return is_in(&record, slot); });
    }

    void publish_events() {
        PINMALLOC_ASSERT(mutex_.held());
        unsigned events = 0;
        for (const Slot& slot : slots()) events |= slot.events;
        publish(events);
    }

    std::atomic<std::size_t> ever_used_{0};
    std::atomic<std::uint64_t> newest_{0};
    std::array<Slot, capacity> slots_{};
    Mutex mutex_;
};

}  // namespace pinmalloc
