#pragma once

#include "malloc/pages/budget.h"
#include "malloc/pages/cpu_caches.h"
#include "malloc/pages/growth.h"
#include "malloc/pages/marks.h"
#include "malloc/pages/page_heap.h"

namespace pinmalloc::heap {

// The memory that all threads share: per-CPU caches in front of a page heap for each NUMA node,
// grown on demand and released under one budget. Only the functions named release_* release. No
// caller may hold a lock that comes after the per-CPU caches', and theirs none at all.
class Heap {
  public:
    // What a large block is for.
    enum class Use : std::uint8_t { plain, zeroed, growing };

    struct Usage {
        Bytes mapped;
        Bytes used;
        Bytes peak_used;
        Bytes retained;
        std::size_t retained_spans;
        Bytes released;
        Bytes reused;  // Handed out from retained pages, which needed no fault.
    };

    // Tests bring a machine of their own.
    constexpr explicit Heap(PageMap& map, Place (*place)() = current_place)
        : map_(&map), place_(place), marks_(map), growth_(map), first_node_(map) {}

    PageHeap::Taken allocate_large(Pages pages, Bytes alignment, Use use = Use::plain);
    // Returns false unless a large block begins at `block`.
    bool free_large(Address block);
    // Makes a large block `least` to `most` pages long where it is. Shrinking may do nothing.
    bool resize_large(Span* span, Pages least, Pages most);
    // Frees a large block up to `at`, and returns the rest; or null, if it cannot be split.
    Span* free_front(Span* span, Address at);

    Span* allocate_slab(Pages pages);
    void free_slab(Span* slab);

    // Lets time pass for the policy. Cheap unless a review is due.
    void tick();
    bool has_surplus() const { return budget_.exceeded(); }
    // Takes time in proportion to what was just freed, and may leave the rest to the next call.
    void release_surplus();
    // Returns whether anything was released.
    bool release_all_but(Pages kept);
    // For free pages of a slab, which the caller keeps out of use meanwhile. It may do nothing.
    bool release_part(const Span& slab, Range pages);
    // Also gives up the address space of all that is free.
    void release_everything();

    void override_policy(Pages least, bool automatic) {
        marks_.releases_allowed = automatic;
        budget_.override_policy(least, automatic);
    }
    // Takes time in proportion to the processors and nodes, not to the heap.
    Usage usage();
    // These two take no lock, and may lag by a sixty-fourth of the heap.
    Bytes peak_used() const { return budget_.peak_used().bytes(); }
    Pages growth() const { return budget_.fresh(); }  // All that was ever handed out fresh.
    Marks& marks() { return marks_; }

    void before_fork();
    void after_fork_in_parent();
    void after_fork_in_child();
    // The process was restored from a checkpoint, perhaps on another machine. Takes no lock.
    void after_restart();

  private:
    class Release;

    struct alignas(64) Node {
        constexpr explicit Node(PageMap& map) : pages(map) {}

        Budget::Levels levels() const { return {used, pages.retained(), marked_pages, fresh}; }

        Mutex mutex{LockRank::page_heap};
        Pages used;
        Pages fresh;
        Pages reused;
        Bytes released = 0;
        SpanList marked;
        Pages marked_pages;
        Budget::Levels reported;
        CpuCaches::Cache* hand = nullptr;
        HugePages huge_pages;
        PageHeap pages;
    };

    Node* node_for(unsigned index);
    Node& node_of(const Span* span) { return *nodes_[span->node].load(std::memory_order_acquire); }
    template <typename Visit>
    void for_each_node(Visit visit) {
        for (std::atomic<Node*>& each : nodes_) {
            if (Node* node = each.load(std::memory_order_acquire)) visit(*node);
        }
    }

    PageHeap::Taken take(Place place, Pages pages, Bytes alignment, Use use);
    PageHeap::Taken take_from_any_node(Pages pages, Bytes alignment);
    bool needs_untouched_pages(Place place, Pages pages) const;
    bool is_better_moved(Place place, const Span* span, Pages pages);
    Address end_before_gap(Node& node, const Span* span, Pages pages);
    bool add_pages(Node& node, Range range);
    void count_taken(Node& node, const PageHeap::Taken& taken, Range pages, Use use);
    void give_back(Place place, Span* span);
    void put(SpanList spans);
    void put(Node& node, SpanList spans);
    void put(Node& node, Span* span);
    void report_levels(Node& node, bool exactly = false);
    void review(Budget::Time now);

    PageMap* map_;
    Place (*place_)();
    Marks marks_;
    std::array<std::atomic<Node*>, max_nodes> nodes_{};
    Relaxed<unsigned> node_count_;

    // Held to add a node, or for a review.
    alignas(64) Mutex upkeep_mutex_{LockRank::span_cache};
    Budget::Time next_shrink_{};
    MemoryLimits limits_;
    Arena arena_;

    Budget budget_;
    Growth growth_;
    CpuCaches caches_{budget_};
    Node first_node_;
};

}  // namespace pinmalloc::heap
