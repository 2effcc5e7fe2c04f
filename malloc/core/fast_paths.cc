#include "malloc/core/fast_paths.h"

#include <cerrno>

#include "malloc/core/host.h"
#include "malloc/core/layer.h"
#include "malloc/core/sampling.h"
#include "malloc/core/this_thread.h"

namespace pinmalloc::heap {
namespace {

void* finish(void* block) {
    note_growth();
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

[[gnu::noinline]] void overflow(ThreadCache& cache, FreeBlock* block, SizeClass size_class,
                                Caller caller) {
    if (cache.overflow(size_class, block)) settle(caller);
}

[[gnu::noinline]] void* refill_and_allocate(Bytes size, Caller caller) {
    if (this_threads_bins->serves(size)) {
        if (void* block = current_cache()->allocate(class_for(size))) return finish(block);
    }
    return allocate_slowly(Request{size}, caller);
}

}  // namespace

void* allocate_slowly(Bytes size, Caller caller) {
    if (void* block = allocate_counted(size)) return block;
    return refill_and_allocate(size, caller);
}

void* allocate_slowly(Request request, Caller caller) {
    current_cache() == nullptr ? meet_thread() : start_once();
    if (is_sampling()) return finish(host.allocate_sampled(request, caller));
    Layer* layer = Layer::outermost();
    return finish(layer != nullptr ? layer->allocate(request, caller) : allocate(request, caller));
}

void* reallocate_slowly(void* block, Bytes size, Caller caller) {
    if (is_sampling()) return finish(host.reallocate_sampled(block, size, caller));
    Layer* layer = Layer::outermost();
    return finish(layer != nullptr ? layer->reallocate(block, size, caller)
                                   : reallocate(block, size, caller));
}

void deallocate_slowly(void* block, Caller caller) {
    if (block == nullptr) return;
    if (current_cache() == nullptr) meet_thread();
    if (is_sampling()) host.before_free(block);
    Layer* layer = Layer::outermost();
    layer != nullptr ? layer->deallocate(block, caller) : deallocate(block, caller);
}

void deallocate_past_bin(FreeBlock* block, SizeClass size_class, Caller caller) {
    auto* cache = static_cast<ThreadCache*>(this_threads_bins);
    if (!cache->try_pass_bin(size_class, block)) [[unlikely]]
        overflow(*cache, block, size_class, caller);
}

}  // namespace pinmalloc::heap
