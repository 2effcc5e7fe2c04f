#include "malloc/core/allocator.h"

#include <cstring>

#include "dispatch/dispatcher.h"
#include "malloc/core/blocks.h"
#include "malloc/core/foreign.h"
#include "malloc/core/this_thread.h"
#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

// Returns whether the heap's retained memory may need a look.
bool deallocate_small(void* block, Tag tag, Caller caller) {
    ThreadCache* cache = current_cache();
    // libc also frees after a thread's destructors have run, when nothing would give a cache back.
    if (cache == nullptr && !caller.is_system_library()) cache = attach_cache();
    return cache != nullptr ? cache->deallocate(block, tag) : put_into_slab(block);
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
    if (block != nullptr || !caller.may_release()) return block;
    process_heap.release_everything();
    return try_allocate(request);
}

void deallocate(void* block, Caller caller) {
    if (const Tag tag = page_map.tag(address_of(block))) {
        if (!deallocate_small(block, tag, caller)) return;
    } else if (!process_heap.free_large(address_of(block))) {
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
    process_heap.tick();
    if (process_heap.has_surplus() && caller.may_release()) process_heap.release_surplus();
}

}  // namespace pinmalloc::heap
