#pragma once

#include <optional>

#include "base/clock.h"
#include "malloc/pages/cpu_caches.h"
#include "malloc/pages/density.h"
#include "malloc/pages/growth.h"
#include "malloc/pages/lead.h"
#include "malloc/pages/marks.h"
#include "malloc/pages/page_heap.h"
#include "malloc/pages/retention.h"
#include "malloc/system/ledger.h"

namespace pinmalloc::heap {

// What the policies learn of the world. Tests bring their own.
struct Machine {
    Place (*place)() = current_place;
    Retention::Time (*now)() = coarse_now;
    std::optional<Bytes> (*faulted)() = os::faulted_bytes;
    // How much of `wanted` the job has room for, given what is `kept` now. Nothing if unknown.
    std::optional<Bytes> (*share)(Bytes wanted, Bytes kept) = share_of_job;
};

// The memory that all threads share: per-CPU caches in front of a page heap for each NUMA node.
// take.cc hands spans out, heap.cc takes them back, review.cc says how many stay, and release.cc
// returns the rest to the kernel. No caller may hold a lock.
class Heap {
  public:
    using Time = Retention::Time;
    using Taken = PageHeap::Taken;

    struct Request {
        Pages pages;
        Bytes alignment = Pages::size;
        Use use = Use::plain;
        Bytes copied = 0;        // What realloc itself will write to it.
        bool untouched = false;  // It must have clean pages.
    };

    // What mallopt has asked for.
    struct Tuning {
        std::optional<Pages> kept;         // Exactly this much is retained.
        Pages released_from = everything;  // A block of this length goes back when it is freed.
    };
    static constexpr Pages everything = Pages::in(largest_request);

    struct Usage {
        Bytes mapped;
        Bytes used;
        Bytes peak_used;
        Bytes retained;
        std::size_t retained_spans;
        Bytes released;
    };

    constexpr explicit Heap(PageMap& map, Machine machine = {})
        : map_(&map),
          machine_(machine),
          growth_(map),
          marks_(map, growth_.huge_pages),
          first_node_(map) {}

    // The span comes in the state `large`.
    Taken allocate(const Request& request);
    // For a span that the caller has made `cached`. Returns the cache of its processor.
    enum class Caching : bool { none, allowed };
    SpanCache& free(Span* span, Caching caching = Caching::allowed);

    // Makes a large block `least` to `most` pages long where it is, if that is the better way.
    bool extend(Span* span, Pages least, Pages most);
    // Returns the part of a large block from `at` on as a block of its own; or null.
    Span* split(Span* span, Address at);
    bool retains(Pages pages);

    // ---- Only these release ----

    // Lets time pass for the policies, and releases what they do not keep.
    bool has_surplus() const { return Time(due_) == Time{}; }
    bool needs_settling() const {
        const Time due = due_;
        return due != Time::max() && (due == Time{} || machine_.now() >= due);
    }
    void settle();
    // Returns whether anything was released.
    bool release_all_but(Pages kept);
    // Also gives up the address space of all that is free.
    void release_everything();
    // Leaves next to nothing.
    void release_loans();
    bool may_have_loans() const { return !is_tuned_ && Time(due_) != Time::max(); }
    // For free pages of a slab, which the caller keeps out of use meanwhile. It may do nothing.
    bool release_part(const Span& slab, Range pages, bool has_pins);
    // Whether a large block may leave its pages behind for release_block().
    bool may_release_block(const Span* span) const;
    // Reports the block, and has `unmap(range, context)` leave its addresses vacant.
    void release_block(Span* span, void (*unmap)(Range, void*), void* context);

    // ---- The rest ----

    void tune(Tuning tuning);
    bool has_loans() const { return has_loans_; }
    // Takes time in proportion to the processors and nodes, not to the heap.
    Usage usage();
    // These take no lock. The peak may lag by a sixty-fourth. Growth is all that was handed out
    // fresh.
    Bytes peak_used() const { return Pages(peak_used_).bytes(); }
    Pages growth() const { return {fresh_.load(std::memory_order_relaxed)}; }
    // A cache would have registered so much more, if it had been resident.
    void note_shortfall(Pages reach) { lead_.note_shortfall(reach, machine_.now()); }
    Marks& marks() { return marks_; }
    HugePages& huge_pages() { return growth_.huge_pages; }

    void before_fork();
    void after_fork_in_parent();
    void unlock_in_child();
    void after_fork_in_child();
    // The process was restored from a checkpoint, perhaps on another machine. Takes no lock.
    void after_restart();

  private:
    class Search;
    class Release;
    using State = Span::State;

    struct alignas(64) Node {
        constexpr explicit Node(PageMap& map) : pages(map) {}

        Pages resident() const { return pages.total(State::retained) + pages.total(State::opened); }
        // The policy leaves the frame alone that is being filled, or each would go as it is opened.
        Pages retained() const {
            return pages.total(State::retained) + (pages.total(State::opened) - frame_pages);
        }
        // Moves up to about so many retained pages to the unwanted ones, and says how many.
        Pages give_up(Pages wanted);
        void give_up_sparse();
        // Lets go of the lock meanwhile.
        void read_sample(Density::Kind kind, Density::Occasion occasion);

        Mutex mutex{LockRank::page_heap};
        Relaxed<Pages> used;  // What the per-CPU caches hold counts as used.
        Pages used_at_last_sum;
        Pages sparse_seen;  // The most that a review has let stay, since the last ones went.
        Pages spared;       // See Search::spares().
        Bytes released = 0;
        SpanList marked;
        Node* next = nullptr;
        Retention retention;
        PageHeap pages;
        Density density;
    };

    Node* node_for(unsigned index);
    Node& node_of(const Span* span) { return *nodes_[span->node].load(std::memory_order_acquire); }
    // With that node's lock.
    template <typename Visit>
    void for_each_node(Visit visit) {
        for (Node* node = newest_node_; node != nullptr; node = node->next) {
            const Locked locked(node->mutex);
            visit(*node);
        }
    }

    Taken take_from_any_node(const Request& request);
    bool needs_untouched_pages(Place place, Pages pages) const;
    void put(SpanList spans, State state = State::retained);
    void put(Node& node, Span* span, State state);
    void count_out(Node& node, const Span* span);
    void note_levels(Node& node);
    struct Needs {
        Pages wanted;
        Pages sparse;
        Pages kept;
        bool has_loans = false;
        bool is_taking_back = false;
    };
    void review(Time now);
    Needs pass_time(Time now);
    void ask_job(Pages wanted, Pages kept);
    bool keeps_sparse_spans(bool has_room);
    bool never_releases() const { return Pages(most_kept_) == everything && is_tuned_; }

    PageMap* map_;
    Machine machine_;
    // These change seldom.
    Relaxed<Time> due_{Time::max()};  // Zero if there may be a surplus.
    Relaxed<bool> has_loans_;
    Relaxed<bool> is_tuned_;
    Relaxed<Pages> most_kept_{everything};
    Relaxed<Pages> released_from_{everything};
    Relaxed<unsigned> node_count_;
    std::atomic<Node*> newest_node_{nullptr};
    std::array<std::atomic<Node*>, max_nodes> nodes_{};

    alignas(64) std::atomic<std::size_t> fresh_{0};
    Relaxed<Pages> peak_used_;
    Lead lead_;

    // Whoever sets this flag reviews the policies. Nobody waits for it.
    alignas(64) std::atomic<bool> is_reviewing_{false};
    Time next_period_{};
    Bytes faulted_ = 0;  // When sparse spans last went.
    Pages asked_;        // Of the job's room,
    Pages share_;        // and what came of it.

    Mutex nodes_mutex_{LockRank::nodes};
    Arena arena_;
    Growth growth_;
    Marks marks_;
    Node first_node_;
    CpuCaches caches_;
};

}  // namespace pinmalloc::heap
