// The books of all caches in the process, and every change of an entry's state. Nothing here calls
// a back end: miss.cc and drop.cc do, between two openings of the ledger.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/list.h"
#include "base/tally.h"
#include "cache/core/cache.h"
#include "cache/core/lanes.h"
#include "cache/core/releases.h"
#include "runtime/private_table.h"

namespace pinmalloc::cache {

struct Books {
    // Every hit reads these.
    Mailbox mailbox;
    std::atomic<bool> any_doomed{false};

    alignas(128) List<Cache> caches;
    List<Entry> registering;
    List<Entry> dropping;
    std::size_t doomed_count = 0;
    std::uint64_t drops_begun = 0;
    std::uint64_t drops_finished = 0;
    OpenReleases open_releases;
    Load shared_load;  // Of the caches that share the budget.
    Load budget;
    List<Entry> spare_entries;
    List<Lease> spare_leases;

    bool need_attention() const {
        return !mailbox.empty() || any_doomed.load(std::memory_order_relaxed);
    }
};
inline constinit Books books;

extern Participant participant;
inline constinit Tally* tally = nullptr;

inline void add_to_tally(Tally::Counter Tally::*counter) {
    if (tally != nullptr) (tally->*counter).fetch_add(1, std::memory_order_relaxed);
}

// The books, open for writing.
class Ledger : public WriterLock {
  public:
    Ledger();
    // Also empties a cache that was inherited through fork.
    explicit Ledger(Cache& cache);

    void add(Cache& cache);

    // Needs a spare entry.
    static Entry& begin_registering(Cache& cache, Range range, unsigned access);
    static void abandon_registering(Entry& entry);
    // The entry is left retired, for the caller to lend, cache or doom.
    static void finish_registering(Entry& entry);

    void keep(Entry& entry);
    void take_back(Lease& lease);
    static void doom(Entry& entry);

    void invalidate(Range released);
    void retire_all(Cache& cache);
    // Dooms the least recently used idle entry of the caches that `among` takes; returns its size.
    template <typename Among>
    Bytes evict(Among among);

    static void begin_dropping(Entry& entry);
    static void finish_dropping(Entry& entry, bool deregistered);
    static void doom_refused(Cache& cache);

  private:
    void retire(Entry& entry);
    Entry* oldest_idle(Cache& cache);
    Bytes evict_entry(Entry& entry);
};

template <typename Among>
Bytes Ledger::evict(Among among) {
    Entry* oldest = nullptr;
    for (Cache* cache : books.caches) {
        Entry* entry = among(*cache) ? oldest_idle(*cache) : nullptr;
        if (entry == nullptr) continue;
        if (oldest == nullptr || entry->last_used < oldest->last_used) oldest = entry;
    }
    return oldest != nullptr ? evict_entry(*oldest) : 0;
}

// Makes sure of a spare entry, and of a spare lease for this thread. False if memory has run out.
bool restock();

}  // namespace pinmalloc::cache
