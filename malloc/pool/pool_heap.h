// The heap of one pool: the page heap, slabs and size classes of malloc, over pieces of memory that
// it is given. Only the checking mode ever touches those. Pieces never adjoin, so no block lies
// across two.
#pragma once

#include "base/mutex.h"
#include "dispatch/thread_record.h"
#include "malloc/pages/page_heap.h"
#include "malloc/pool/calls.h"
#include "malloc/pool/owners.h"
#include "malloc/pool/pool_cache.h"
#include "malloc/small/slab.h"

namespace pinmalloc::heap {

class PoolHeap : Immovable {
  public:
    PoolHeap();

    // While it has no piece. `region` is the caller's memory, where all pieces will lie, and which
    // the checking mode leaves alone too; or else empty. False if it is too long.
    bool begin(Range region);
    // The shortest piece in which this request succeeds.
    Bytes least_piece(Bytes size, Bytes alignment) const;
    // False if there is no memory for its records.
    bool add(Range piece, void* owner);
    // Takes back what the threads keep. The next two count that as in use.
    void drain();
    bool remove_if_idle(Range piece);
    Bytes used_bytes();

    // `alignment` is a power of two, or 0. Where nothing fits, the first returns null, and the
    // second asks `shortage`.
    void* try_allocate(Bytes size, Bytes alignment);
    [[gnu::always_inline]] void* allocate(Bytes size, Bytes alignment) {
        PoolCache* cache = own_cache();
        if (cache == nullptr) [[unlikely]]
            return allocate_slowly(size, alignment);
        if (size - 1 >= largest_small_block || alignment > Pages::size)
            return allocate_large(size, alignment, *cache);
        const Shape shape = shape_of(size, alignment);
        const Address block =
            cache->as_owner([&] { return cache->bins[shape.size_class()].pop(); });
        return block != 0 ? outer(block) : allocate_slowly(size, alignment);
    }

    // Ends the program unless a live block begins there.
    [[gnu::always_inline]] void deallocate(void* block) {
        const Address address = inner(block);
        PoolCache* cache = own_cache();
        if (cache == nullptr) [[unlikely]]
            return deallocate_slowly(address);
        PoolSlab* slab = slab_at(address);
        if (slab == nullptr) return deallocate_large(*cache, address);
        bool* is_live = slab->flag_of(address);
        const auto push = [&] {
            return cache->bins[slab->size_class()].push({address, is_live}) &&
                   (*is_live = false, true);
        };
        if (is_live == nullptr || !*is_live || !cache->as_owner(push)) [[unlikely]]
            deallocate_slowly(address);
    }

    // What add() was given with the piece that holds `address`. Null if there is none; and in the
    // checking mode, if no live block holds it.
    void* owner_of(const void* address);
    // The same without a call. In the checking mode it knows of no piece.
    const PieceOwners* owners() const;

    Shortage shortage{};

  private:
    // The bitmap takes a block in a bin for one in use, so a second free would show only later.
    struct PoolSlab : Slab {
        static constexpr std::size_t most_blocks = Pages::size / least_alignment;

        // Null unless a block begins there.
        bool* flag_of(Address address) {
            const std::size_t index = index_of(address);
            return index < most_blocks ? &is_live[index] : nullptr;
        }

        std::array<bool, most_blocks> is_live{};
    };

    struct Shape {
        bool is_small() const { return size <= largest_small_block && alignment <= Pages::size; }
        SizeClass size_class() const { return class_for(size, alignment); }
        Pages pages() const { return Pages::to_hold(size); }

        Bytes size;
        Bytes alignment;
    };

    struct Class {
        List<Slab> with_room;
        unsigned slab_count = 0;
    };

    // Pinned memory is dear, so blocks get the round sizes, which pack, and not the staggered ones.
    static Shape shape_of(Bytes size, Bytes alignment) {
        alignment = std::max(alignment, size > 1_KiB ? 2 * cache_line_size : least_alignment);
        return {align_up(size, std::min(alignment, Pages::size)), alignment};
    }
    Shape guarded_shape_of(Bytes size, Bytes alignment) const;

    // All that is private uses inner addresses.
    Address inner(const void* address) const { return address_of(address) - owners_.bias; }
    Range inner(Range range) const {
        return {range.begin - owners_.bias, range.end - owners_.bias};
    }
    void* outer(Address address) const { return pointer_to(address + owners_.bias); }

    // Null until the thread has needed one, and in the checking mode.
    PoolCache* own_cache() const {
        const ThreadRecord* record = current_record();
        if (record == nullptr || record->number >= caches_.size()) return nullptr;
        return caches_[record->number];
    }
    PoolSlab* slab_at(Address address) const {
        return slabs_.get_far(address, std::memory_order_acquire);
    }
    Span* large_block_at(Address address) const;

    void* allocate_large(Bytes size, Bytes alignment, PoolCache& cache);
    void deallocate_large(PoolCache& cache, Address address);
    void* allocate_slowly(Bytes size, Bytes alignment);
    void deallocate_slowly(Address address);
    Range verify_live(Address address);

    // The rest need the lock.
    PoolCache* open_own_cache();
    Address take(PoolCache* cache, Shape shape);
    Address take_small(PoolBin* bin, SizeClass size_class);
    Span* take_span(Pages pages, Bytes alignment);
    Slab* make_slab(SizeClass size_class);
    bool enlarge(PoolBin& bin, SizeClass size_class);
    void put(PoolCache* cache, Address address);
    void put_small(Address address);
    void put_span(Span* span);
    void flush(PoolBin& bin, std::size_t count);
    void flush(PoolCache& cache);
    void flush_all();
    Range live_block_around(Address address);

    const bool checking_;
    bool guarded_ = false;
    PageMap map_;
    PieceOwners owners_;
    AddressTable<PoolSlab*, Pages::shift> slabs_{0};
    std::array<PoolCache*, 2048> caches_{};  // By the number of the thread's record.

  public:
    alignas(cache_line_size) Mutex mutex;  // For the rest.

  private:
    bool kernel_fences_;
    Pages used_;
    PageHeap pages_{map_};
    PerClass<Class> classes_{};
    List<Slab> spare_slabs_;
    List<PoolCache> all_caches_;
    Arena arena_;
};

}  // namespace pinmalloc::heap
