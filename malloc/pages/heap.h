#pragma once

#include "base/mutex.h"
#include "malloc/pages/budget.h"
#include "malloc/pages/growth.h"
#include "malloc/pages/marks.h"
#include "malloc/pages/page_heap.h"
#include "malloc/pages/shelves.h"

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
    bool has_surplus() const { return budget_.exceeded.load(std::memory_order_relaxed); }
    void release_surplus();
    // Returns whether anything was released.
    bool release_all_but(Pages kept);
    // Also gives up the address space of all that is free.
    void release_everything();

    // Retains `least`, whatever the policy says. Unless `automatic`, only a trim releases.
    void override_policy(Pages least, bool automatic);
    Usage usage();
    Bytes peak_used() const { return peak_used_.load(std::memory_order_relaxed); }
    // All fresh pages that were ever handed out.
    Pages growth() const { return {fresh_pages_.load(std::memory_order_relaxed)}; }
    // Calls `look` with a range that holds every span, while none is made, freed or released.
    template <typename Look>
    void inspect(Look look) {
        const Locked locked(mutex_);
        clear_shelves();
        look(growth_.extent);
    }
    Marks& marks() { return marks_; }

    void before_fork() { mutex_.lock(); }
    void after_fork_in_parent() { mutex_.unlock(); }
    void after_fork_in_child();

  private:
    class Release;

    PageHeap::Taken take(Pages pages, Bytes alignment);
    bool grow(Bytes request);
    void count_taken(Pages pages, Pages fresh);
    void put(Span* span);
    void unshelve(SpanList spans);
    void clear_shelves() { unshelve(shelves_.take_all()); }
    void update_surplus() { budget_.update({used_, pages_.retained()}, !marked_.empty()); }

    Mutex mutex_{LockRank::page_heap};
    PageMap* map_;
    Pages used_;
    std::atomic<Bytes> peak_used_{0};
    Pages released_;
    SpanList marked_;
    Marks marks_;
    PageHeap pages_;
    Growth growth_;
    Budget budget_;
    // What lies on them still counts as used. So they are cleared before the heap releases, is
    // measured or fails, and nearly always before it takes fresh pages.
    Shelves shelves_;
    alignas(64) std::atomic<std::size_t> fresh_pages_{0};
};

}  // namespace pinmalloc::heap
