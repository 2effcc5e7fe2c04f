#include "malloc/pool/pool_heap.h"

#include "base/clock.h"
#include "base/fence.h"
#include "base/message.h"
#include "base/settings.h"
#include "dispatch/participants.h"
#include "malloc/layers/guard.h"

namespace pinmalloc::heap {
namespace {

constexpr const char* pool_free = "pinmalloc_pool_free";

// The most blocks that a refill takes, whose flags then have a cache line to themselves; and the
// most bytes, unless that is less than one block.
constexpr std::size_t longest_batch = cache_line_size;
constexpr Bytes batch_bytes = 64_KiB;
constexpr std::size_t longest_bin = 4096;

std::size_t batch_of(SizeClass size_class) {
    return std::clamp<std::size_t>(batch_bytes / block_size(size_class), 1, longest_batch);
}

}  // namespace

// A pool's pieces may lie anywhere, also within malloc's heap.
PoolHeap::PoolHeap() : checking_(settings().check), kernel_fences_(prepare_fences()) {
    map_.expect_scattered_ranges();
    owners_.table.expect_scattered_ranges();
    slabs_.expect_scattered_ranges();
}

// ---- Pieces ----

bool PoolHeap::begin(Range region) {
    guarded_ = checking_ && region.empty();
    owners_.bias = region.empty() ? 0 : align_down(region.begin, largest_request) - largest_request;
    return region.size() <= largest_request;
}

PoolHeap::Shape PoolHeap::guarded_shape_of(Bytes size, Bytes alignment) const {
    return shape_of(
        std::clamp<Bytes>(size, 1, largest_request) + (guarded_ ? check::guard_size : 0),
        alignment);
}

Bytes PoolHeap::least_piece(Bytes size, Bytes alignment) const {
    const Shape shape = guarded_shape_of(size, alignment);
    return Pages::to_hold(shape.is_small() ? block_size(shape.size_class()) : shape.size).bytes();
}

bool PoolHeap::add(Range piece, void* owner) {
    if (guarded_) check::poison(piece);
    piece = inner(piece);
    const Locked locked(mutex);
    if (!owners_.table.cover(piece) || !slabs_.cover(piece) || !map_.add_mapping(piece) ||
        !pages_.prepare())
        return false;
    owners_.table.fill(piece, owner);
    pages_.add_clean(piece);
    return true;
}

void PoolHeap::drain() {
    const Locked locked(mutex);
    flush_all();
}

bool PoolHeap::remove_if_idle(Range piece) {
    piece = inner(piece);
    const Locked locked(mutex);
    if (!pages_.remove_clean(piece)) return false;
    owners_.table.fill(piece, nullptr);
    return true;
}

Bytes PoolHeap::used_bytes() {
    const Locked locked(mutex);
    return used_.bytes();
}

// ---- Allocation ----

void* PoolHeap::allocate_large(Bytes size, Bytes alignment, PoolCache& cache) {
    if (((size - 1) | alignment) >= largest_request) return allocate_slowly(size, alignment);
    const Shape shape = shape_of(size, alignment);
    const Address block =
        cache.as_owner([&] { return cache.large.take(shape.pages(), shape.alignment); });
    return block != 0 ? outer(block) : allocate_slowly(size, alignment);
}

void* PoolHeap::allocate_slowly(Bytes size, Bytes alignment) {
    void* block = try_allocate(size, alignment);
    return block != nullptr ? block : shortage.allocate(shortage.pool, size, alignment);
}

void* PoolHeap::try_allocate(Bytes size, Bytes alignment) {
    if (size > largest_request || alignment > largest_request) return nullptr;
    const Shape shape = guarded_shape_of(size, alignment);
    Range block;
    {
        const Locked locked(mutex);
        Address address = take(open_own_cache(), shape);
        if (address == 0) {
            flush_all();
            address = take(open_own_cache(), shape);
        }
        if (address == 0) return nullptr;
        if (!guarded_) return outer(address);
        block = live_block_around(address);
    }
    if (const Bytes offset = check::find_unpoisoned(block); offset != block.size()) {
        fatal("write after free: byte %zu of the pool's %zu-byte block at %p has changed", offset,
              block.size(), block.pointer());
    }
    check::write_guard(block, size);
    return block.pointer();
}

// Null where threads keep nothing.
PoolCache* PoolHeap::open_own_cache() {
    const ThreadRecord* record = checking_ ? nullptr : own_record();
    if (record == nullptr || record->number >= caches_.size()) return nullptr;
    PoolCache*& cache = caches_[record->number];
    if (cache == nullptr && (cache = arena_.make<PoolCache>()) != nullptr)
        all_caches_.push_front(cache);
    if (cache == nullptr) return nullptr;
    cache->may_hold_any = true;
    cache->barred.store(!kernel_fences_, std::memory_order_relaxed);
    return cache;
}

Address PoolHeap::take(PoolCache* cache, Shape shape) {
    if (shape.is_small()) {
        const SizeClass size_class = shape.size_class();
        return take_small(cache != nullptr ? &cache->bins[size_class] : nullptr, size_class);
    }
    if (const Address block =
            cache != nullptr ? cache->large.take(shape.pages(), shape.alignment) : 0)
        return block;
    const Span* span = take_span(shape.pages(), shape.alignment);
    if (span == nullptr) return 0;
    if (cache != nullptr) cache->large.room += span->pages();
    return span->begin;
}

Address PoolHeap::take_small(PoolBin* bin, SizeClass size_class) {
    if (const Address block = bin != nullptr ? bin->pop() : 0) return block;
    const bool keeps_some = bin != nullptr && (bin->capacity() != 0 || enlarge(*bin, size_class));

    List<Slab>& slabs = classes_[size_class].with_room;
    auto* slab = static_cast<PoolSlab*>(slabs.empty() ? make_slab(size_class) : slabs.front());
    if (slab == nullptr) return 0;
    std::array<Address, longest_batch> buffer;
    std::span batch = std::span(buffer).first(keeps_some ? batch_of(size_class) : 1);
    batch = batch.last(slab->take(batch));
    if (slab->free_blocks() == 0) slabs.remove(slab);
    if (keeps_some) bin->taken += batch.size();
    for (const Address block : batch.first(batch.size() - 1))
        bin->push({block, slab->flag_of(block)});
    *slab->flag_of(batch.back()) = true;
    return batch.back();
}

Span* PoolHeap::take_span(Pages pages, Bytes alignment) {
    if (!pages_.prepare()) return nullptr;
    Span* span = pages_.take(Span::State::clean, pages, std::max(alignment, Pages::size)).span;
    if (span != nullptr) used_ += pages;
    return span;
}

// Where there is no room for the usual slab, one block will do.
Slab* PoolHeap::make_slab(SizeClass size_class) {
    Slab* slab = spare_slabs_.empty() ? arena_.make<PoolSlab>() : spare_slabs_.pop_front();
    if (slab == nullptr) return nullptr;
    Class& slabs = classes_[size_class];
    const Bytes size = block_size(size_class);
    const Bytes most = PoolSlab::most_blocks * size;
    const Bytes usual = std::min(slab_pages(size_class, slabs.slab_count).bytes(), most);
    Span* span = take_span(Pages::to_hold(usual), Pages::size);
    if (span == nullptr) span = take_span(Pages::to_hold(size), Pages::size);
    if (span == nullptr) return spare_slabs_.push_front(slab), nullptr;
    span->state = Span::State::slab;
    slab->format(span->range().intersection(Range::at(span->begin, most)), size_class);
    slabs_.fill(span->range(), static_cast<PoolSlab*>(slab));
    slabs.with_room.push_front(slab);
    ++slabs.slab_count;
    return slab;
}

// The slots that it leaves behind add up to less than its new ones.
bool PoolHeap::enlarge(PoolBin& bin, SizeClass size_class) {
    const std::size_t capacity = 2 * std::max(bin.capacity(), batch_of(size_class));
    auto* slots = capacity <= longest_bin ? arena_.make_array<PoolBin::Slot>(capacity) : nullptr;
    if (slots == nullptr) return false;
    bin = {std::copy(bin.bottom, bin.top, slots), slots, slots + capacity, bin.taken};
    return true;
}

// ---- Freeing ----

Span* PoolHeap::large_block_at(Address address) const {
    Span* span = map_.span(address);
    return span != nullptr && span->is_large_block() && span->begin == address ? span : nullptr;
}

void PoolHeap::deallocate_large(PoolCache& cache, Address address) {
    Span* span = large_block_at(address);
    if (span == nullptr || !cache.as_owner([&] { return cache.large.keep(span); }))
        deallocate_slowly(address);
}

void PoolHeap::deallocate_slowly(Address address) {
    if (checking_) {
        const Range block = Range::at(outer(address), verify_live(address).size());
        if (registration_in_use(block)) {
            fatal("%s(%p): this %zu-byte block is freed while its registration is in use",
                  pool_free, block.pointer(), block.size());
        }
        if (guarded_) check::verify_guard(pool_free, block), check::poison(block);
    }
    if (const Locked locked(mutex); live_block_around(address).begin == address)
        return put(open_own_cache(), address);
    verify_live(address);
}

// Without the lock, since a handler of the signal that ends the program may use the pool.
Range PoolHeap::verify_live(Address address) {
    const Range block = (Locked(mutex), live_block_around(address));
    const void* pointer = outer(address);
    if (owners_.table.get(address) == nullptr)
        fatal("%s(%p): invalid pointer: it is not in this pool", pool_free, pointer);
    if (block.empty()) fatal("%s(%p): double free: the block is already free", pool_free, pointer);
    if (block.begin != address) {
        fatal("%s(%p): invalid pointer: it points %zu bytes inside the block at %p", pool_free,
              pointer, address - block.begin, outer(block.begin));
    }
    return block;
}

void PoolHeap::put(PoolCache* cache, Address address) {
    PoolSlab* slab = slab_at(address);
    if (slab == nullptr) {
        Span* span = large_block_at(address);
        if (cache != nullptr && cache->large.keep(span)) return;
        return put_span(span);
    }
    const PoolBin::Slot slot{address, slab->flag_of(address)};
    *slot.is_live = false;
    if (cache == nullptr) return put_small(address);
    PoolBin& bin = cache->bins[slab->size_class()];
    if (bin.top == bin.end) {
        const bool may_keep_more = bin.capacity() == 0 || bin.taken > bin.capacity();
        if (!may_keep_more || !enlarge(bin, slab->size_class())) flush(bin, bin.capacity() / 2);
    }
    if (!bin.push(slot)) put_small(address);
}

void PoolHeap::put_small(Address address) {
    Slab* slab = slab_at(address);
    Class& slabs = classes_[slab->size_class()];
    if (slab->free_blocks() == 0) slabs.with_room.push_back(slab);
    slab->put({&address, 1});
    if (slab->fill() != Slab::Fill::empty) return;
    slabs.with_room.remove(slab);
    --slabs.slab_count;
    spare_slabs_.push_front(slab);
    Span* span = map_.span(slab->first_page());
    slabs_.fill(span->range(), nullptr);
    put_span(span);
}

void PoolHeap::put_span(Span* span) {
    PINMALLOC_ASSERT(span->pages() <= used_);
    used_ -= span->pages();
    pages_.put(span, Span::State::clean);  // The pool releases nothing, so one state will do.
}

// The oldest go.
void PoolHeap::flush(PoolBin& bin, std::size_t count) {
    for (const PoolBin::Slot& slot : std::span(bin.bottom, count)) put_small(slot.block);
    bin.top = std::copy(bin.bottom + count, bin.top, bin.bottom);
    bin.taken -= std::min(bin.taken, count);
}

void PoolHeap::flush(PoolCache& cache) {
    for (PoolBin& bin : cache.bins) flush(bin, bin.top - bin.bottom);
    while (Span* span = cache.large.take_any()) {
        cache.large.room -= span->pages();
        put_span(span);
    }
}

// pool_cache.h gives the protocol.
void PoolHeap::flush_all() {
    bool needs_fence = false;
    for (PoolCache* cache : all_caches_)
        needs_fence |= !cache->barred.exchange(true) && cache != own_cache();
    if (needs_fence && !fence_all_threads()) {
        kernel_fences_ = false;
        outlast_stores();
    }
    for (PoolCache* cache : all_caches_) {
        if (!std::exchange(cache->may_hold_any, false)) continue;
        poll_until([&] { return !cache->busy; });
        flush(*cache);
    }
}

// ---- For the checking mode, and for naming a bad pointer ----

// Empty if there is none.
Range PoolHeap::live_block_around(Address address) {
    if (PoolSlab* slab = slab_at(address)) {
        const Range block = slab->block_around(address);
        return !block.empty() && *slab->flag_of(block.begin) ? block : Range{};
    }
    // Only the ends of a span are mapped.
    for (Address page = address; owners_.table.get(page) != nullptr; page -= Pages::size) {
        const Span* span = map_.span(page);
        if (span != nullptr && span->state != Span::State::unused &&
            span->range().contains(address))
            return span->is_large_block() ? span->range() : Range{};
    }
    return {};
}

void* PoolHeap::owner_of(const void* address) {
    const Locked locked(mutex);
    return checking_ && live_block_around(inner(address)).empty() ? nullptr : owners_.of(address);
}

const PieceOwners* PoolHeap::owners() const {
    static constinit const PieceOwners none;
    return checking_ ? &none : &owners_;
}

}  // namespace pinmalloc::heap
