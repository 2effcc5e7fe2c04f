#include "malloc/small/thread_cache.h"

namespace pinmalloc::heap {
namespace {

// A run of frees this many times longer than a bin is a teardown, which no bin would have helped.
constexpr std::uint32_t teardown_factor = 16;

}  // namespace

void* ThreadCache::refill(SizeClass size_class) {
    if (const std::uint32_t passed = std::exchange(passed_[size_class], 0)) {
        const bool teardown = passed > teardown_factor * std::max(limits_[size_class], 4U);
        teardown ? limits_.reset(size_class) : limits_.raise(size_class);
    }
    const auto limit = static_cast<std::int32_t>(limits_[size_class]);
    const std::lock_guard locked(heap.lock);
    const Chain chain = heap.take(size_class, limit == 0);
    if (chain.first == nullptr) return nullptr;
    top[size_class] = chain.first->next;
    // A chain may be longer than the limit. Half of the room stays even so, or the next free would
    // send it all back.
    const std::int32_t left = limit - static_cast<std::int32_t>(chain.length - 1);
    const std::int32_t blocks = std::max(left, (limit + 1) / 2);
    room[size_class] = blocks == 0 ? 0 : blocks * room_per_block + room_given_back;
    return chain.first;
}

bool ThreadCache::overflow(SizeClass size_class, FreeBlock* block) {
    room[size_class] = 0;
    const bool was_open = passed_[size_class]++ == 0;
    Span* slab = page_map.slab(address_of(block));
    const std::lock_guard locked(heap.lock);
    if (slab->free == block) [[unlikely]]
        misuse::double_free(block);
    if (was_open) [[unlikely]]
        empty_bin(size_class);
    const bool empties_slab = slab->used == 1;
    heap.put(block, slab);
    return was_open || empties_slab;
}

void ThreadCache::empty_bin(SizeClass size_class) {
    for_each_block(std::exchange(top[size_class], nullptr), [&](FreeBlock* block) {
        const Tag tag = page_map.tag(address_of(block));
        if (tag - size_class == heap.first_tag()) {
            heap.put(block, page_map.slab(address_of(block)));
        } else {
            outgoing.add(block, tag);
        }
    });
    room[size_class] = 0;
}

void ThreadCache::flush() {
    const std::lock_guard locked(heap.lock);
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) empty_bin(size_class);
    outgoing.send_all();
    heap.collect_remote_frees();
}

void ThreadCache::reset_limits() {
    for (SizeClass size_class = 0; size_class < class_count; ++size_class)
        limits_.reset(size_class);
    passed_ = {};
}

void ThreadCache::drop_blocks() {
    top = {};
    room = {};
    outgoing = {};
    reset_limits();
}

}  // namespace pinmalloc::heap
