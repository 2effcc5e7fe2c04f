#include "report/subscribers.h"

#include <array>
#include <atomic>
#include <bit>
#include <limits>

#include "base/mutex.h"
#include "report/occupancy.h"

namespace pinmalloc::hooks {
namespace {

struct alignas(64) Slot : Occupancy {
    // Tells the slot's successive subscribers apart; 0 while it has none.
    std::atomic<std::uint64_t> serial{0};
    Subscriber subscriber;

    bool vacant() const { return serial == 0 && deserted(); }

    bool holds(const Subscriber& other) const {
        return subscriber.before == other.before &&
               (other.classic || subscriber.context == other.context);
    }
};

constinit Mutex table_mutex;
constinit std::array<Slot, std::numeric_limits<SlotSet>::digits> slots;
constinit std::atomic<std::uint64_t> newest_serial{0};
constinit std::atomic<SlotSet> subscribed_slots{0};

void publish(SlotSet subscribed) {
    subscribed_slots = subscribed;
    set_watching(Watcher::handlers, subscribed != 0);
}

SlotSet bit_of(const Slot& slot) { return SlotSet{1} << (&slot - slots.data()); }

template <typename Visit>
void for_each_slot(SlotSet set, Visit visit) {
    for (; set != 0; set &= set - 1) visit(slots[std::countr_zero(set)]);
}

// Only the forking thread lives on, so only its stays still count.
void forget_other_threads() {
    table_mutex.reset();
    SlotSet subscribed = 0;
    for (Slot& slot : slots) {
        slot.forget_everyone();
        if (slot.serial != 0) subscribed |= bit_of(slot);
    }
    publish(subscribed);
    Stay::recount_own();
}

[[gnu::constructor(101)]] void watch_forks() {
    pthread_atfork(nullptr, nullptr, forget_other_threads);
}

// Returns whether the subscriber is still there, and has a function for after the release.
bool tell(Slot& slot, std::uint64_t newest, pinmalloc_handler_t* Subscriber::*function,
          Range range) {
    const Stay stay(slot);
    const std::uint64_t serial = slot.serial;
    if (serial == 0 || serial > newest) return false;
    const Subscriber& subscriber = slot.subscriber;
    const Range told = subscriber.classic ? range : range.whole_pages();
    if (subscriber.classic || !range.empty()) {
        (subscriber.*function)(told.pointer(), told.size(), subscriber.context);
    }
    return subscriber.after != nullptr;
}

}  // namespace

Failure subscribe(const Subscriber& subscriber) {
    const Locked locked(table_mutex);
    Slot* vacant = nullptr;
    for (Slot& slot : slots) {
        if (slot.serial != 0 && slot.holds(subscriber)) {
            return {EEXIST, subscriber.classic
                                ? "a free-handler is already registered; register NULL first"
                                : "this handler is already subscribed with this context"};
        }
        if (vacant == nullptr && slot.vacant()) vacant = &slot;
    }
    if (vacant == nullptr) return {ENOSPC, "64 handlers are subscribed, which is the limit"};
    vacant->subscriber = subscriber;
    vacant->serial = ++newest_serial;
    publish(subscribed_slots | bit_of(*vacant));
    return {};
}

Failure unsubscribe(const Subscriber& subscriber) {
    SlotSet draining = 0;
    {
        const Locked locked(table_mutex);
        for (Slot& slot : slots) {
            if (slot.vacant() || !slot.holds(subscriber)) continue;
            ++slot.waiters;
            slot.serial = 0;
            draining |= bit_of(slot);
        }
        publish(subscribed_slots & ~draining);
    }
    if (draining == 0) return {ENOENT, "this handler is not subscribed with this context"};
    for_each_slot(draining, Stay::excuse_own);
    for_each_slot(draining, [](Slot& slot) {
        Stay::wait_for_others(slot);
        --slot.waiters;
    });
    return {};
}

Audience Audience::now() {
    Audience audience;
    audience.slots_ = subscribed_slots;
    audience.newest_serial_ = newest_serial;
    return audience;
}

void Audience::tell_before(Range range) {
    for_each_slot(slots_, [&](Slot& slot) {
        if (!tell(slot, newest_serial_, &Subscriber::before, range)) slots_ &= ~bit_of(slot);
    });
}

void Audience::tell_after(Range range) const {
    for_each_slot(slots_,
                  [&](Slot& slot) { tell(slot, newest_serial_, &Subscriber::after, range); });
}

}  // namespace pinmalloc::hooks
