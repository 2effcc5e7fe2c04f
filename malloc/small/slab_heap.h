#pragma once

#include <span>

#include "malloc/pages/process_heap.h"
#include "malloc/small/slab.h"
#include "malloc/small/slab_trim.h"
#include "malloc/small/spin_lock.h"
#include "malloc/small/tags.h"

namespace pinmalloc::heap {

// Spans whose slabs have become empty. They go back to the page heap when this does, so declare it
// before any lock is taken.
class EmptiedSpans : Immovable {
  public:
    ~EmptiedSpans() {
        while (Span* span = spans_.pop_front()) {
            span->state = Span::State::cached;
            process_heap.free(span);
        }
    }

    void add(Span* span) {
        spans_.push_front(span);
        bytes_ += span->range().size();
    }
    Bytes bytes() const { return bytes_; }

  private:
    SpanList spans_;
    Bytes bytes_ = 0;
};

struct SlabCounts {
    Bytes held = 0;  // In slabs.
    Bytes live = 0;
    PerClass<std::size_t> free_blocks{};
};

// The slabs that a thread allocates from, or a few threads where they far outnumber the processors.
// Whichever thread frees their blocks puts them back itself, in batches, under this heap's lock. So
// no free waits for an owner that sleeps or has exited.
class SlabHeap {
  public:
    // The heaps of one NUMA node. None is ever removed, so the list may be read without a lock.
    struct Group {
        std::atomic<SlabHeap*> newest{nullptr};
        std::atomic<unsigned> count{0};
    };

    void join(Group& group, unsigned node);

    unsigned node() const { return node_; }
    SlabHeap* next() const { return next_; }
    Tag tag_for(SizeClass size_class) const {
        return make_tag(stays_with_its_heap(size_class) ? number_ : 0, node_, size_class);
    }

    // Writes free blocks to `slots` from the back. Returns how many, or 0 if it needs a slab.
    std::size_t take(SizeClass size_class, std::span<Address> slots);
    // Adds a slab, and returns its first block. Call it with no lock held. Null without memory.
    void* allocate_from_new_slab(SizeClass size_class);

    // Puts blocks back into their slabs, whichever heaps own them.
    static void put(std::span<const Address> blocks, EmptiedSpans& emptied);

    // The small block, live or free, that holds `address`. Empty if there is none.
    static Range block_around(Address address);

    // Releases the pages that hold only free blocks. Call it with no lock held. Returns whether
    // there were any.
    bool release_free_pages(SlabTrim& trim);

    void add_counts(SlabCounts& counts);

    SpinLock lock{LockRank::slab_heap};

  private:
    struct Class {
        // Allocation prefers these, oldest first, so that the sparse ones can become empty.
        List<Slab> dense;
        List<Slab> sparse;  // At least half free. Newest first.
        std::size_t free_blocks = 0;
        unsigned sparse_count = 0;
        unsigned slab_count = 0;
    };

    static SlabHeap& lock_owner(const Slab& slab);

    std::size_t take_from(Slab* slab, std::span<Address> slots);
    Slab* make_slab(SizeClass size_class);
    void adopt(Slab* slab);
    void disown(Slab* slab);
    void count(const Slab& slab, int sign);
    void relist(Slab* slab, Slab::Fill fill);
    void put_into_mixed(Slab* slab, Address block);
    void retire(Slab* slab, EmptiedSpans& emptied);
    Tag tag_for(const Slab& slab) const {
        return tag_for(slab.size_class()) | (slab.is_mixed() ? mixed_flag : 0);
    }
    void tag_pages(Slab* slab) const;
    void check() const;

    Slab* reuse_slab(SizeClass size_class);
    Slab* take_slab_from(SlabHeap& donor, SizeClass size_class);
    Slab* give_up_slab(SizeClass size_class);
    Slab* give_up_reformatted_slab(SizeClass size_class);

    bool release_free_pages(Slab* slab, SlabTrim& trim);

    Slab* make_record();
    void recycle_record(Slab* slab);

    Bytes held_ = 0;
    Bytes in_blocks_ = 0;
    // A bit for each of the first classes that has several sparse slabs.
    std::uint64_t fragmented_ = 0;
    std::atomic<unsigned> sparse_slabs_{0};
    unsigned spare_record_count_ = 0;
    List<Slab> spare_records_;

    // The search for a slab to reuse.
    std::uint32_t searched_at_ = 0;
    unsigned donors_to_try_ = 0;
    SlabHeap* last_donor_ = nullptr;
    SlabHeap* next_donor_ = nullptr;
    unsigned next_fragmented_ = 0;

    PerClass<Class> classes_{};

    // Other heaps read the rest while they search, so it has a line that rarely changes.
    alignas(cache_line_size) Group* group_ = nullptr;
    SlabHeap* next_ = nullptr;
    unsigned node_ = 0;
    unsigned number_ = 0;
    std::atomic<unsigned> spare_slabs_{0};  // Sparse slabs, less one of each class.

  public:
    // These two are for heaps.cc.
    std::atomic<unsigned> threads{0};
    Links<SlabHeap> links;
};

// Past all bins. Returns whether that emptied the slab.
inline bool put_into_slab(void* block) {
    EmptiedSpans emptied;
    const Address address = address_of(block);
    SlabHeap::put({&address, 1}, emptied);
    return emptied.bytes() != 0;
}

// `tag` is that of the live block's page. Returns the tag that the page would have if the slab were
// not mixed, or no_tag if the block is one of its survivors.
inline Tag unmixed_tag(Address block, Tag tag) {
    if ((tag & mixed_flag) == 0) [[likely]]
        return tag;
    tag = page_map.tag(block, std::memory_order_acquire);
    return page_map.slab(block)->survivors()->begins_at(block) ? no_tag : tag & ~mixed_flag;
}

inline Bytes small_block_size(const void* block, Tag tag) {
    tag = unmixed_tag(address_of(block), tag);
    return tag != no_tag ? block_size(class_of_tag(tag))
                         : SlabHeap::block_around(address_of(block)).size();
}

}  // namespace pinmalloc::heap
