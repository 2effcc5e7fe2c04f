#include "compat/ucm/handlers.h"

#include <array>
#include <atomic>
#include <bitset>
#include <span>
#include <utility>

#include "base/mutex.h"
#include "report/gate.h"
#include "report/occupancy.h"

namespace pinmalloc::ucm {
namespace {

using hooks::Stay;

// A place in the order of calling. No two handlers ever have the same.
struct Rank {
    int priority;
    std::uint64_t serial;

    // NOLINTNEXTLINE(modernize-use-nullptr): the 0 that the compiler compares with
    friend auto operator<=>(const Rank&, const Rank&) = default;
};

struct alignas(64) Slot : hooks::Occupancy {
    std::atomic<Events> events{0};  // Set last, and 0 while there is no handler.
    std::atomic<int> priority{0};
    std::atomic<std::uint64_t> serial{0};
    Callback* callback = nullptr;
    void* argument = nullptr;

    bool vacant() const { return events == 0 && deserted(); }
    Rank rank() const { return {priority, serial}; }
};

constexpr std::size_t capacity = 256;

constinit Mutex table_mutex;
constinit std::array<Slot, capacity> table;
constinit std::atomic<std::size_t> ever_used{0};
constinit std::atomic<std::uint64_t> newest_serial{0};
constinit std::atomic<Events> wanted{0};

std::span<Slot> slots() { return {table.data(), ever_used.load()}; }

void publish_wanted() {
    Events events = 0;
    for (const Slot& slot : slots()) events |= slot.events;
    wanted = events;
}

void forget_other_threads() {
    table_mutex.reset();
    for (Slot& slot : slots()) slot.forget_everyone();
    Stay::recount_own();
    publish_wanted();
}

[[gnu::constructor(101)]] void watch_forks() {
    pthread_atfork(nullptr, nullptr, forget_other_threads);
}

struct Turn {
    Slot* slot;
    Rank rank;
};

// Searching anew for each turn needs no sorted list, which a handler could change under us.
Turn next_turn(Events type, Rank previous, std::uint64_t newest) {
    Turn next{};
    for (Slot& slot : slots()) {
        if ((slot.events & type) == 0) continue;
        const Rank rank = slot.rank();
        if (rank <= previous || rank.serial > newest) continue;
        if (next.slot == nullptr || rank < next.rank) next = {&slot, rank};
    }
    return next;
}

}  // namespace

Status add_handler(Events events, int priority, Callback* callback, void* argument) {
    const Locked locked(table_mutex);
    const auto slot = std::ranges::find_if(table, &Slot::vacant);
    if (slot == table.end()) return Status::exceeds_limit;
    ever_used = std::max<std::size_t>(ever_used, slot - table.begin() + 1);
    slot->callback = callback;
    slot->argument = argument;
    slot->priority = priority;
    slot->serial = ++newest_serial;
    slot->events = events;
    publish_wanted();
    return Status::ok;
}

void remove_handler(Events events, Callback* callback, void* argument) {
    std::bitset<capacity> draining;
    {
        const Locked locked(table_mutex);
        for (Slot& slot : slots()) {
            if (slot.vacant() || slot.callback != callback || slot.argument != argument) continue;
            ++slot.waiters;
            slot.events &= ~events;
            Stay::excuse_own(slot);
            draining[&slot - table.data()] = true;
        }
        publish_wanted();
    }
    for (Slot& slot : slots()) {
        if (!draining[&slot - table.data()]) continue;
        Stay::wait_for_others(slot);
        --slot.waiters;
    }
}

bool anyone_wants(Events events) { return (wanted & events) != 0; }

void dispatch(Events type, Event& event, Priorities priorities) {
    if (!anyone_wants(type)) return;
    const KeepErrno keep_errno;
    const NoCancellation no_cancellation;
    const hooks::GateSection section("a handler of UCX's memory events");
    const std::uint64_t newest = newest_serial;
    for (Turn turn = next_turn(type, {priorities.lowest, 0}, newest);
         turn.slot != nullptr && turn.rank.priority <= priorities.highest;
         turn = next_turn(type, turn.rank, newest)) {
        Slot& slot = *turn.slot;
        const Stay stay(slot);
        if ((slot.events & type) != 0 && slot.rank() == turn.rank) {
            slot.callback(type, &event, slot.argument);
        }
    }
}

void dispatch(Events type, Range range) {
    Event event{.range = {range.pointer(), range.size()}};
    dispatch(type, event, {INT_MIN, INT_MAX});
}

}  // namespace pinmalloc::ucm
