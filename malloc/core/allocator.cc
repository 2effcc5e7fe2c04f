#include "malloc/core/allocator.h"

#include <cstring>

#include "dispatch/dispatcher.h"
#include "malloc/core/blocks.h"
#include "malloc/core/foreign.h"
#include "malloc/core/moment.h"
#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

// libc also frees after a thread's destructors have run, when nothing would give a cache back.
ThreadCache* cache_for_free(Caller caller) {
    ThreadCache* cache = current_cache();
    return cache == nullptr && !caller.is_system_library() ? attach_cache() : cache;
}

void settle_if(const Moment& moment) {
    if (!moment) return;
    process_heap.settle();
    if (process_heap.has_loans() != frees_are_metered) meter_frees(process_heap.has_loans());
}

}  // namespace

void* try_allocate(Request request) {
    const Bytes size = align_up(std::max<Bytes>(request.size, 1), request.alignment);
    if (size > largest_small_block || request.alignment > Pages::size)
        return try_allocate_large(request);
    ThreadCache* cache = current_cache();
    if (cache == nullptr) cache = attach_cache();
    void* block = cache != nullptr ? cache->allocate(class_for(size, request.alignment)) : nullptr;
    return request.zeroed && block != nullptr ? memset(block, 0, size) : block;
}

void* allocate(Request request, Caller caller) {
    if (request.size > largest_request || request.alignment > largest_request) return nullptr;
    void* block = try_allocate(request);
    if (block != nullptr) [[likely]]
        return block;
    if (os::exceeds_machine(request.size)) return nullptr;  // No release would help.
    drain_all_caches(current_cache());
    block = try_allocate(request);
    if (block != nullptr) return block;
    if (const Moment moment(caller); moment) process_heap.release_everything();
    return try_allocate(request);
}

void deallocate(void* block, Caller caller) {
    ThreadCache* cache = cache_for_free(caller);
    if (const Tag tag = page_map.tag(address_of(block))) {
        if (!(cache != nullptr ? cache->deallocate(block, tag) : put_into_slab(block))) return;
    } else if (Span* span = large_block_at(block)) {
        free_large(span);
    } else {
        foreign::deallocate(block);
    }
    settle(caller);
}

Bytes usable_size(const void* block) {
    if (const Tag tag = page_map.tag(address_of(block))) return small_block_size(block, tag);
    const Span* span = large_block_at(block);
    return span != nullptr ? span->block().size()
                           : foreign::usable_size("malloc_usable_size", block);
}

bool trim(Bytes kept) {
    drain_all_caches(current_cache());
    if (!heap_may_release()) return false;
    const SlabCounts slabs = count_slabs();
    SlabTrim slab_trim;  // Before any report.
    const bool any = process_heap.release_all_but(Pages::in(kept));
    return (slabs.held - slabs.live > kept && trim_slabs(slab_trim)) || any;
}

void settle(Caller caller) {
    sweep_if_time_has_passed();
    if (process_heap.needs_settling()) settle_if(Moment(caller));
}

void settle_unheard() {
    if (!anyone_watches() && process_heap.needs_settling()) settle_if(Moment());
}

void note_event(Event event) {
    switch (event) {
        case Event::thread_policy:
            if (current_cache() != nullptr) current_cache()->spans = nullptr;
            return forget_own_policy();
        case Event::ring: return process_heap.huge_pages().note_ring();
        case Event::child:
            // A lock is held where a signal handler has interrupted the heap.
            if (!process_heap.may_have_loans() || !held_locks.empty()) return;
            if (const Moment moment; moment) process_heap.release_loans();
    }
}

}  // namespace pinmalloc::heap
