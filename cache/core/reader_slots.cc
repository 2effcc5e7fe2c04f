#include "cache/core/reader_slots.h"

#include <bit>
#include <memory>

#include "base/clock.h"
#include "base/fence.h"
#include "base/pool.h"
#include "runtime/private_table.h"

namespace pinmalloc::cache {
namespace {

using namespace std::chrono_literals;

constexpr unsigned side = 32;
constexpr std::uint64_t every_signature = UINT64_MAX;
constexpr std::size_t first_holds = 32;

// A cell whose slots this many misses in a row have found idle is no longer looked at.
constexpr std::uint8_t most_idle_looks = 32;

struct Slots {
    std::atomic<unsigned> made{0};
    std::array<std::atomic<ReaderSlot*>, side * side> cells{};
    // By row, the columns whose slots have reported lately. A report sets its bit, if need be,
    // after it has noted its range. A miss that clears a bit then looks at the cell once more.
    alignas(128) std::array<std::atomic<std::uint32_t>, side> reporting{};
    std::atomic<unsigned> releases_without_slot{0};
    alignas(128) std::array<std::uint8_t, side * side> idle_looks{};
    Hold* newest_hold = nullptr;
};

constinit Slots slots;
constinit Arena arena;
constinit std::atomic<bool> kernel_fences{false};
constinit std::atomic<Time> hits_fence_until{};

void for_each_bit(std::uint32_t bits, auto visit) {
    for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

void for_each_in_cell(unsigned cell, auto visit) {
    for (ReaderSlot* slot = slots.cells[cell]; slot != nullptr; slot = slot->next_in_cell) {
        visit(*slot);
    }
}

void for_each_slot(std::uint64_t signatures, auto visit) {
    for_each_bit(signatures >> side, [&](unsigned row) {
        if (row * side >= slots.made) return;
        for_each_bit(signatures,
                     [&](unsigned column) { for_each_in_cell(row * side + column, visit); });
    });
}

ReaderSlot* make_slot(ThreadRecord& record) {
    ReaderSlot* slot = arena.make<ReaderSlot>();
    if (slot == nullptr) return nullptr;
    slot->record = &record;
    slot->releasing_begin = UINTPTR_MAX;
    slot->cell = slots.made++ % slots.cells.size();
    slot->signature = std::uint64_t{1} << (side + slot->cell / side) | 1U << slot->cell % side;
    while (!slots.cells[slot->cell].compare_exchange_weak(slot->next_in_cell, slot)) {
    }
    record.cache_slot = slot;
    return slot;
}

Range releasing_in(unsigned cell) {
    Range hull;
    for_each_in_cell(cell, [&](const ReaderSlot& slot) {
        const Address end = slot.releasing_end;
        hull = hull.hull({slot.releasing_begin, end});
    });
    return hull;
}

enum class Holders { none, seen_in_order, other_threads };

Holders find_holders(Entry& entry) {
    constexpr auto in_order = std::memory_order_seq_cst;
    Holders found = entry.shared_holds != 0 ? Holders::seen_in_order : Holders::none;
    if (found != Holders::none) return found;
    for_each_slot(entry.readers | entry.last_readers, [&](ReaderSlot& slot) {
        // In this order, a hold that lasts throughout cannot be overlooked.
        HoldCount& count = slot.count_for(entry);
        const unsigned put = count.put_fenced.atomic().load(in_order);
        if (count.taken.atomic().load(in_order) == put || count.entry != &entry) return;
        found = std::max(
            found, &slot == this_thread.slot ? Holders::seen_in_order : Holders::other_threads);
    });
    return found;
}

// Holding a record's lifeline keeps new threads from its slot.
void take_exited_threads_holds(ReaderSlot& taker) {
    for_each_slot(every_signature, [&](ReaderSlot& slot) {
        if (slot.holds_taken_in <= first_holds || !slot.record->lifeline.try_hold()) return;
        for (slot.holds_taken_in = 0; Hold* hold = slot.spare_holds.refilled_top();) {
            slot.spare_holds.pop();
            taker.spare_holds.push(hold);
            ++taker.holds_taken_in;
        }
        slot.record->lifeline.let_go();
    });
}

}  // namespace

void prepare_slots() { kernel_fences = prepare_fences(); }

ReaderSlot* own_slot() {
    if (this_thread.slot != nullptr) return this_thread.slot;
    ThreadRecord* record = libpinmalloc.own_record();
    if (record == nullptr) return nullptr;
    auto* slot = static_cast<ReaderSlot*>(record->cache_slot);
    if (slot == nullptr || slot->born_in != generation) slot = make_slot(*record);
    if (kernel_fences) this_thread.unfenced_slot = slot;
    return this_thread.slot = slot;
}

void forget_slots_in_child() {
    std::construct_at(&slots);
    this_thread.slot = this_thread.unfenced_slot = nullptr;
}

std::size_t hits_in_slots(std::size_t cache_number) {
    std::size_t total = 0;
    if (cache_number >= ReaderSlot::most_counted_caches) return total;
    for_each_slot(every_signature, [&](ReaderSlot& slot) { total += slot.hits[cache_number]; });
    return total;
}

std::uint64_t hits_in_all_caches() {
    const std::size_t numbers =
        std::min<std::size_t>(highest_cache_number + 1, ReaderSlot::most_counted_caches);
    std::uint64_t total = 0;
    for_each_slot(every_signature, [&](ReaderSlot& slot) {
        total += slot.other_hits;
        for (std::size_t number = 0; number < numbers; ++number) total += slot.hits[number];
    });
    return total;
}

void open_release(Range range) {
    ReaderSlot* slot = own_slot();
    if (slot == nullptr) return (void)++slots.releases_without_slot;
    slot->open_releases = slot->open_releases + 1;
    slot->releasing_begin = std::min<Address>(slot->releasing_begin, range.begin);
    slot->releasing_end = std::max<Address>(slot->releasing_end, range.end);
    std::atomic<std::uint32_t>& row = slots.reporting[slot->cell / side];
    if (const std::uint32_t bit = 1U << slot->cell % side; (row & bit) == 0) row |= bit;
}

void close_release() {
    if (ReaderSlot* slot = this_thread.slot; slot != nullptr && slot->open_releases != 0) {
        slot->open_releases = slot->open_releases - 1;
        if (slot->open_releases != 0) return;
        slot->releasing_end.store(0, std::memory_order_release);
        slot->releasing_begin = UINTPTR_MAX;
        return;
    }
    // A child that was forked inside a release hears only its end.
    unsigned count = slots.releases_without_slot;
    while (count != 0 && !slots.releases_without_slot.compare_exchange_weak(count, count - 1)) {
    }
}

void sample_open_releases(std::span<Range> ranges) {
    for (unsigned row = 0; row < side; ++row) {
        for_each_bit(slots.reporting[row], [&](unsigned column) {
            const Range releasing = releasing_in(row * side + column);
            if (releasing.empty() || ranges.empty()) return;
            ranges.front() = releasing;
            ranges = ranges.subspan(1);
        });
    }
}

bool is_being_released(Range range) {
    bool found = slots.releases_without_slot != 0;
    for (unsigned row = 0; row < side && row * side < slots.made; ++row) {
        for_each_bit(slots.reporting[row], [&](unsigned column) {
            const unsigned cell = row * side + column;
            Range releasing = releasing_in(cell);
            if (!releasing.empty()) {
                slots.idle_looks[cell] = 0;
            } else if (++slots.idle_looks[cell] % most_idle_looks == 0) {
                slots.reporting[row] &= ~(1U << column);
                releasing = releasing_in(cell);
                if (!releasing.empty()) slots.reporting[row] |= 1U << column;
            }
            found |= releasing.overlaps(range);
        });
    }
    return found;
}

void try_to_clear_hits_fence() {
    if (hits_fence && kernel_fences && now() > hits_fence_until.load()) hits_fence = false;
}

void withdraw_from_readers(Entry& entry) {
    constexpr Time while_unused = 100ms;
    entry.last_readers = entry.readers.exchange(0);
    const ReaderSlot* own = this_thread.slot;
    if (own != nullptr && entry.last_readers == own->signature &&
        slots.made <= slots.cells.size()) {
        return;
    }
    hits_fence_until = now() + while_unused;
    if (hits_fence || (hits_fence = true, fence_all_threads())) return;
    kernel_fences = false;
    outlast_stores();
}

bool looks_held(Entry& entry) { return find_holders(entry) != Holders::none; }

bool is_held(Entry& entry) {
    if (!entry.awaited.exchange(true)) entry.fenced = false;
    Holders holders = find_holders(entry);
    if (holders == Holders::other_threads && kernel_fences && !std::exchange(entry.fenced, true)) {
        fence_all_threads();
        holders = find_holders(entry);
    }
    if (holders == Holders::none) entry.awaited = false;
    return holders != Holders::none;
}

// Each batch doubles the slot's holds, so that other slots are seldom searched.
bool restock_holds(ReaderSlot& slot) {
    if (slot.spare_holds.refilled_top() == nullptr && slot.holds_taken_in != 0) {
        take_exited_threads_holds(slot);
    }
    if (slot.spare_holds.top() != nullptr) return true;
    for (std::size_t left = std::max(first_holds, slot.holds_taken_in); left != 0; --left) {
        Hold* hold = arena.make<Hold>();
        if (hold == nullptr) break;
        hold->made_before = std::exchange(slots.newest_hold, hold);
        slot.spare_holds.push(hold);
        ++slot.holds_taken_in;
    }
    return slot.spare_holds.top() != nullptr;
}

Range find_held_bytes(Range range, const Cache* cache) {
    for (const Hold* hold = slots.newest_hold; hold != nullptr; hold = hold->made_before) {
        const std::size_t serial = hold->serial;
        const Range bytes{hold->begin, hold->end};
        const Entry* entry = hold->entry;
        if (serial % 2 == 0 || !bytes.overlaps(range) || hold->serial != serial) continue;
        // A pool's hold on its piece is no use of one block.
        if (entry->is_for_piece() && bytes == entry->range() && bytes.contains(range)) continue;
        if (cache == nullptr || entry->cache == cache) return bytes;
    }
    return {};
}

}  // namespace pinmalloc::cache
