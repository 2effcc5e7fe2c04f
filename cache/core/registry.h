// The entries of all caches, by state and address, and every change of an entry's state. Nothing
// here calls a back end: miss.cc and drop.cc do, between two holds of the lock.
#pragma once

#include "base/mutex.h"
#include "base/pool.h"
#include "cache/core/cache.h"
#include "cache/core/piece.h"
#include "cache/core/posted_releases.h"
#include "cache/core/reader_slots.h"
#include "runtime/private_table.h"

namespace pinmalloc::cache {

// What every hit reads. It seldom changes.
struct alignas(128) Notices {
    static constexpr std::uint64_t backlog = 1;       // Somebody has left entries to be dropped.
    static constexpr std::uint64_t monitor_busy = 2;  // It may have let a release return.
    static constexpr std::uint64_t monitored = 4;     // A hit must ask the strict monitor first.
    static constexpr std::uint64_t each_posted = 8;   // Counts the releases not yet applied.

    // While this holds, every acquire and put takes the lock.
    bool need_lock() const { return (pending & ~monitored) != 0; }

    std::atomic<std::uint64_t> pending{0};
    Published<Tick> epoch;  // Threads' clocks catch up with this.
};
inline constinit Notices notices;

inline constinit Tally* tally = nullptr;

inline void add_to_tally(Tally::Counter Tally::*counter) {
    if (tally != nullptr) (tally->*counter).fetch_add(1, std::memory_order_relaxed);
}

// Nothing under it allocates or calls a back end, so a report may wait for it even inside another
// allocator's lock. Taking it applies the posted releases.
class RegistryLock : Immovable {
  public:
    RegistryLock();
    // Also empties a cache that was inherited through fork.
    explicit RegistryLock(Cache& cache);
    ~RegistryLock();

    static void reset_in_child();
};

class Registry {
  public:
    using ByAddress = Tree<Entry, &Entry::by_address>;

    // These four need no lock.
    const ByAddress& in(State state) const { return by_state_[static_cast<int>(state)]; }
    // False only if no entry in one of these states overlaps the range.
    bool may_overlap(Range range, std::initializer_list<State> states) const;
    void post_release(Range range);
    // For the whole piece, if a pool has these bytes with these rights or more; or else the same.
    // Only under the lock is the answer sure.
    Request widened_to_piece(const Request& request) const;

    static void begin_empty(Cache& cache);
    bool restock_entries();

    // Needs a spare entry.
    Entry& begin_registering(Cache& cache, Range range, unsigned access);
    // One of these follows. Count a hold before the first two.
    void keep(Entry& entry, const ReaderSlot& first_reader);
    void retire(Entry& entry);
    void recycle(Entry& entry);

    // After a put of an awaited entry, which may have been reused since.
    void reconsider(Entry& entry);
    void invalidate(Range released);
    void retire_all(Cache* cache_or_all);
    // Each retires the least recently used idle entry, and returns it; or null.
    Entry* evict_from(Cache& cache);
    Entry* evict_from_all(bool only_budgeted);
    void evict_overlapping(const Cache& cache, Range range);

    // False if it overlaps another.
    bool add_piece(Piece& piece);
    // Retires its entries, in every cache.
    void remove_piece(Piece& piece);

    void doom(Entry& entry);
    void begin_dropping(Entry& entry);
    void finish_dropping(Entry& entry, bool deregistered);
    void note_backlog() const;
    void advance_epoch(Time if_older_than) const;

    static inline constinit Load budget;
    Load total_load;
    Load shared_load;  // Of the caches that share the budget.
    std::uint64_t drops_begun = 0;
    std::uint64_t drops_finished = 0;
    Pool<Cache> spare_caches;
    Pool<Piece> spare_pieces;
    Pool<PieceHold> spare_piece_holds;

  private:
    friend RegistryLock;

    void move(Entry& entry, State next);
    void disturb(Range range);
    void enqueue(Entry& entry);
    void dequeue(Entry& entry);
    Entry* oldest_idle(auto& queue);
    Entry* evict(Entry* entry);

    // The sequence is odd while the trees change. A search without the lock is right if the
    // sequence was even before it, and is the same after it.
    alignas(128) std::atomic<std::uint64_t> sequence_{0};
    std::array<ByAddress, static_cast<int>(State::refused) + 1> by_state_;
    Tree<Piece, &Piece::by_address> pieces_;

    // An entry may have been used since it took its place. The second is for the shared budget.
    alignas(128) std::array<Tree<Entry, &Entry::by_age>, 2> queues_;
    Pool<Entry> spare_entries_;
    Entry* next_entry_ = nullptr;
    PostedReleases posted_;
    std::uint16_t born_in_ = 0;
};
inline constinit Registry registry;

// Has the pools of one cache, or of all, give back their pieces that hold no block, and says
// whether there were any. Hold no lock. The first pool fills it in.
inline constinit std::atomic<bool (*)(const Cache* cache_or_all)> shrink_pools{
    +[](const Cache*) { return false; }};

}  // namespace pinmalloc::cache
