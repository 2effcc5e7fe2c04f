#include "malloc/core/fast_paths.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "malloc/core/host.h"
#include "malloc/core/large.h"
#include "malloc/core/layer.h"
#include "malloc/core/sampling.h"
#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

void* finish(void* block) {
    let_host_observe();
    sweep_if_grown();
    if (process_heap.has_surplus() || process_heap.has_loans()) settle_unheard();
    if (block == nullptr) [[unlikely]]
        errno = ENOMEM;
    return block;
}

// For a call by a thread that has no cache.
[[gnu::cold]] void meet_thread() {
    start_once();
    const bool stack_is_a_block = page_map.flags(address_of(__builtin_frame_address(0))) != 0;
    if (!stack_is_a_block) host.watch_own_stack();
}

[[gnu::noinline]] void* allocate_generally(Bytes size, Bytes alignment, bool zeroed,
                                           Caller caller) {
    const Request request{size, alignment, zeroed};
    current_cache() == nullptr ? meet_thread() : start_once();
    let_host_observe();
    if (is_sampling()) return finish(host.allocate_sampled(request, caller));
    Layer* layer = Layer::outermost();
    return finish(layer != nullptr ? layer->allocate(request, caller) : allocate(request, caller));
}

[[gnu::noinline]] void* refill_and_allocate(Bytes size, Caller caller) {
    if (serves(*this_threads_bins, size)) {
        if (void* block = static_cast<ThreadCache*>(this_threads_bins)->refill(class_for(size)))
            return finish(block);
    }
    return allocate_generally(size, least_alignment, false, caller);
}

// The busier the thread, the more frees pass until the next look.
void look_at_clock(Bins& bins, Caller caller) {
    constexpr int fewest = 2;
    constexpr int most = 128;
    const auto now = coarse_now();
    const bool is_busy = std::exchange(bins.last_clock, now) == now;
    bins.frees_until_clock = bins.frees_per_clock =
        is_busy ? std::min(2 * bins.frees_per_clock + 1, most) : fewest;
    if (!is_busy) settle(caller);
}

[[gnu::noinline]] void deallocate_generally(void* block, Caller caller) {
    if (current_cache() == nullptr) meet_thread();
    let_host_observe();
    if (is_sampling()) host.before_free(block);
    Layer* layer = Layer::outermost();
    layer != nullptr ? layer->deallocate(block, caller) : deallocate(block, caller);
    if (Bins& bins = *this_threads_bins; &bins != &no_bins && bins.frees_until_clock <= 0)
        look_at_clock(bins, caller);
}

// Whether the profiler need not see this realloc. A block that the bins accept is no sample.
bool take_from_ration(const void* block, Bytes size) {
    Bins& bins = *this_threads_bins;
    const Bytes left = load(bins.ration);
    if (size >= left || !bins.accepts(page_map.tag(address_of(block)))) return false;
    store(bins.ration, left - size);
    return true;
}

[[gnu::noinline]] void* reallocate_generally(void* block, Bytes size, Caller caller) {
    let_host_observe();
    if (is_sampling() && !take_from_ration(block, size))
        return finish(host.reallocate_sampled(block, size, caller));
    Layer* layer = Layer::outermost();
    return finish(layer != nullptr ? layer->reallocate(block, size, caller)
                                   : reallocate(block, size, caller));
}

[[gnu::always_inline]] inline void put_into_bin(Bins& bins, Bin bin, void* block, Caller caller) {
    const Bins::Push pushed = bins.push(bin, block);
    if (pushed == Bins::Push::already_on_top) misuse::double_free(block);
    if (pushed == Bins::Push::overflowed) make_room_in_bin(bin, caller);
}

// For a block that is another heap's, or lies in a mixed slab.
[[gnu::noinline]] void deallocate_into_bin(Bins& bins, void* block, Tag tag, Caller caller) {
    if (!bins.takes_frees() || bins.frees_until_clock <= 0)
        return deallocate_generally(block, caller);
    if ((tag & mixed_flag) != 0) [[unlikely]]
        tag = unmixed_tag(address_of(block), tag);
    const SizeClass size_class = class_of_tag(tag);
    if (tag != no_tag && bins.may_reuse(tag)) return put_into_bin(bins, size_class, block, caller);
    if (tag == no_tag || !stays_with_its_heap(size_class))
        return deallocate_generally(block, caller);
    put_into_bin(bins, remote_bin, block, caller);
}

}  // namespace

void* allocate_slowly(Bytes size, Caller caller) {
    Bins& bins = *this_threads_bins;
    if (size <= largest_small_block) return refill_and_allocate(size, caller);
    void* block = serves(bins, 0) ? allocate_from_span_cache(bins, size, least_alignment) : nullptr;
    return block != nullptr ? block : allocate_generally(size, least_alignment, false, caller);
}

void* allocate_aligned_slowly(Bytes size, Bytes alignment, Caller caller) {
    Bins& bins = *this_threads_bins;
    void* block = serves(bins, 0) ? allocate_from_span_cache(bins, size, alignment) : nullptr;
    return block != nullptr ? block : allocate_generally(size, alignment, false, caller);
}

void* allocate_zeroed_slowly(Bytes size, Caller caller) {
    return allocate_generally(size, least_alignment, true, caller);
}

// The commonest case comes first: the block moves from one bin to another.
void* reallocate_slowly(void* block, Bytes size, Caller caller) {
    Bins& bins = *this_threads_bins;
    const Tag tag = page_map.tag(address_of(block));
    if (!accepts(bins, tag) || !serves(bins, size))
        return reallocate_generally(block, size, caller);
    const Bytes old_size = block_size(class_of_tag(tag));
    const Bytes wanted = size > old_size ? with_room_to_grow(old_size, size) : size;
    void* moved = serves(bins, wanted) ? bins.pop(class_for(wanted)) : nullptr;
    if (moved == nullptr) return reallocate_generally(block, size, caller);
    memcpy(moved, block, std::min(size, old_size));
    put_into_bin(bins, class_of_tag(tag), block, caller);
    return moved;
}

void deallocate_slowly(void* block, Caller caller) noexcept {
    if (block == nullptr) return;
    Bins& bins = *this_threads_bins;
    const Tag tag = page_map.tag(address_of(block));
    if (!serves(bins, 0)) return deallocate_generally(block, caller);
    if (tag != 0) return deallocate_into_bin(bins, block, tag, caller);
    if (!free_into_span_cache(bins, block)) deallocate_generally(block, caller);
}

void make_room_in_bin(Bin bin, Caller caller) noexcept {
    let_host_observe();
    if (static_cast<ThreadCache*>(this_threads_bins)->overflow(bin)) settle(caller);
}

}  // namespace pinmalloc::heap
