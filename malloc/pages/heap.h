#pragma once

#include <atomic>

#include "base/mutex.h"
#include "malloc/pages/marks.h"
#include "malloc/pages/page_heap.h"
#include "malloc/pages/retention.h"
#include "malloc/pages/shelves.h"
#include "malloc/system/address_space.h"
#include "malloc/system/huge_pages.h"

namespace pinmalloc::heap {

// The memory that all threads share: a page heap under a lock, grown on demand and released by
// policy. Only the functions named release_* release, and their callers must hold no lock.
class Heap {
  public:
    struct Usage {
        Bytes mapped;
        Bytes used;
        Bytes peak_used;
        Bytes retained;
        Bytes released;
    };

    constexpr explicit Heap(PageMap& map) : map_(&map), marks_(map), pages_(map) {}

    PageHeap::Taken allocate_large(Pages pages, Bytes alignment);
    // Returns false unless a large block begins at `block`.
    bool free_large(Address block);
    // Grows or shrinks a large block where it is. Shrinking is allowed to do nothing.
    bool resize_large(Span* span, Pages pages);
    // Frees a large block up to `at`, where it then begins. Returns false if it cannot be split.
    bool free_front(Span* span, Address at);

    Span* allocate_slab(Pages pages);
    void free_slab(Span* slab);

    // Lets time pass for the policy. Cheap unless a review is due.
    void tick();
    bool has_surplus() const { return has_surplus_.load(std::memory_order_relaxed); }
    void release_surplus();
    // Returns whether anything was released.
    bool release_all_but(Pages kept);
    // Also gives up the address space of all that is free.
    void release_everything();

    // With false, only release_all_but() releases.
    void set_automatic_release(bool enabled);
    // Retains this much, whatever the policy says.
    void set_least_budget(Pages pages);
    Usage usage();
    Bytes peak_used() const { return peak_used_.load(std::memory_order_relaxed); }
    // Calls `look` with a range that holds every span, while none is made, freed or released.
    template <typename Look>
    void inspect(Look look) {
        const Locked locked(mutex_);
        clear_shelves();
        look(extent_);
    }
    Marks& marks() { return marks_; }

    void before_fork() { mutex_.lock(); }
    void after_fork_in_parent() { mutex_.unlock(); }
    void after_fork_in_child();

  private:
    enum class Method { discard, unmap, map_afresh };
    enum class Outcome { clean, unmapped, refused };

    PageHeap::Taken take(Pages pages, Bytes alignment);
    bool grow(Bytes request);
    void count_taken(Pages pages, Pages fresh);
    void put(Span* span);
    bool may_shelve(const Span* span);
    void unshelve(SpanList spans);
    bool needs_shelved_pages(Pages request);
    void clear_shelves();
    void update_surplus();
    Pages budget() const;

    SpanList take_all_but(Pages kept);
    bool release(SpanList doomed, Bytes shortest_hole);
    Method plan(Span* span, Bytes shortest_hole);
    static Outcome carry_out(Method method, Range range);
    void put_back(Span* span, Outcome outcome, Pages backed);

    Mutex mutex_{LockRank::page_heap};
    PageMap* map_;
    Pages mapped_;
    Pages used_;
    Pages released_;
    bool automatic_release_ = true;
    Pages least_budget_;
    unsigned shortages_ = 0;
    Range extent_;
    SpanList spoilt_;
    Retention retention_;
    Marks marks_;
    PageHeap pages_;
    HugePages huge_pages_;
    AddressSpace address_space_;

    // Read without the lock, so they keep off its cache line.
    alignas(64) std::atomic<bool> has_surplus_{false};
    std::atomic<Bytes> peak_used_{0};
    std::atomic<Retention::Time> next_review_{Retention::Time::max()};
    // What lies on them still counts as used. So they are cleared before the heap releases, is
    // measured or fails, and nearly always before it takes fresh pages.
    Shelves shelves_;
};

}  // namespace pinmalloc::heap
