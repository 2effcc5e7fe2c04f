#include "malloc/small/threads.h"

#include "base/clock.h"
#include "malloc/small/thread_cache.h"

namespace pinmalloc::heap {
namespace {

constinit Mutex mutex{LockRank::thread_caches};
constinit Arena arena;
constinit List<ThreadCache> in_use;
constinit List<ThreadCache> abandoned;
constinit Tag last_first_tag = 0;
constinit ThreadCache* apart = nullptr;  // On neither list.
constinit bool fast_paths_closed = false;
constinit bool allocation_closed = false;
// A hint: set when an abandoned heap may have such slabs, cleared when a search finds none.
constinit PerClass<std::atomic<bool>> abandoned_slabs{};

template <typename Visit>
void for_each_cache(Visit visit) {
    for (ThreadCache* cache : in_use) visit(*cache);
    for (ThreadCache* cache : abandoned) visit(*cache);
    if (apart != nullptr) visit(*apart);
}

ThreadCache* make_cache() {
    PINMALLOC_ASSERT(mutex.held());
    if (last_first_tag == 0) os::prepare_fences();  // Cheap only while there is one thread.
    ThreadCache* cache = arena.make<ThreadCache>();
    if (cache == nullptr) return nullptr;
    cache->lifeline.reset();
    cache->heap.set_first_tag(last_first_tag += tags_per_heap);
    if (!fast_paths_closed) {
        cache->first_tag = cache->heap.first_tag();
        if (!allocation_closed) cache->size_limit = largest_small_block + 1;
    }
    return cache;
}

// A thread whose first allocation comes after its destructors exits without giving its cache back.
// Looking at one owner for each new cache keeps the number of those small.
ThreadCache* take_from_dead_thread() {
    ThreadCache* cache = in_use.back();
    if (cache == nullptr) return nullptr;
    in_use.remove(cache);
    if (cache->lifeline.try_hold()) return cache;
    in_use.push_front(cache);
    return nullptr;
}

}  // namespace

ThreadCache* acquire_cache() {
    const Locked locked(mutex);
    ThreadCache* cache = abandoned.empty() ? take_from_dead_thread() : abandoned.pop_front();
    if (cache == nullptr) cache = make_cache();
    if (cache == nullptr) return nullptr;
    cache->lifeline.try_hold();  // It is held already if it comes from a dead thread.
    cache->heap.lock.set_owned(true);
    in_use.push_front(cache);
    return cache;
}

void release_cache(ThreadCache* cache) {
    cache->flush();
    cache->reset_limits();
    const Locked locked(mutex);
    ThreadHeap& heap = cache->heap;
    heap.lock.set_owned(false);
    cache->lifeline.let_go();
    in_use.remove(cache);
    abandoned.push_front(cache);
    heap.try_collect();  // For remote frees that came after the flush.
}

void close_fast_paths() {
    const Locked locked(mutex);
    fast_paths_closed = true;
    // Owners read these two without synchronisation, and are right with either value of each.
    for_each_cache([](ThreadCache& cache) {
        std::atomic_ref(cache.size_limit).store(0);
        std::atomic_ref(cache.first_tag).store(Bins::no_tag);
    });
}

void close_allocation_fast_path() {
    const Locked locked(mutex);
    allocation_closed = true;
    for_each_cache([](ThreadCache& cache) { std::atomic_ref(cache.size_limit).store(0); });
}

void* allocate_apart(SizeClass size_class) {
    {
        const Locked locked(mutex);
        if (apart == nullptr) apart = make_cache();
        if (apart == nullptr) return nullptr;
    }
    ThreadHeap& heap = apart->heap;
    heap.lock.announce_visit();
    FreeBlock* block = heap.take(size_class, true).first;
    if (block != nullptr)
        for_each_block(block->next, [&](FreeBlock* more) { heap.return_to_owner(more); });
    heap.lock.end_visit();
    return block;
}

void note_abandoned_slabs(SizeClass size_class) {
    if (!abandoned_slabs[size_class]) abandoned_slabs[size_class] = true;
}

// The adopter holds its own lock, for which a fork may be waiting. So this waits for nothing.
void adopt_slabs(SizeClass size_class, ThreadHeap& adopter) {
    if (!abandoned_slabs[size_class] || !mutex.try_lock()) return;
    const Locked locked(mutex, std::adopt_lock);
    abandoned_slabs[size_class] = false;
    for (ThreadCache* cache : abandoned) {
        if (!cache->heap.lock.try_visit()) continue;
        const bool adopted = cache->heap.hand_over(size_class, adopter);
        cache->heap.lock.end_visit();
        if (adopted) return note_abandoned_slabs(size_class);
    }
}

void collect_all_remote_frees() {
    const Locked locked(mutex);
    // The first round may pass blocks on to the new owners of their slabs.
    for (int round = 0; round < 2; ++round) {
        for_each_cache([](ThreadCache& cache) {
            if (cache.heap.remote.pending()) cache.heap.try_collect();
        });
    }
}

void inspect_caches(void (*look)(ThreadCache&, void*), void* context) {
    const Locked locked(mutex);
    for_each_cache([&](ThreadCache& cache) { look(cache, context); });
}

void stop_threads(const ThreadCache* own) {
    mutex.lock();
    for_each_cache([](ThreadCache& cache) { cache.heap.lock.announce_visit(); });
    if (in_use.front() == own && in_use.back() == own) return;
    // Without the barrier, a millisecond is ample for any store to leave its processor.
    if (!os::fence_all_threads()) sleep_for(std::chrono::milliseconds(1));
    for (const ThreadCache* cache : in_use) {
        poll_until([&] { return !cache->heap.lock.owner_inside(); });
    }
}

void resume_threads() {
    for_each_cache([](ThreadCache& cache) { cache.heap.lock.end_visit(); });
    mutex.unlock();
}

// Bins and queues take no lock, and fork copies pinned pages at another moment than the rest. So
// their links cannot be trusted, and the child does without those few blocks.
void forget_other_threads(const ThreadCache* own) {
    mutex.reset();
    const bool was_alone = in_use.front() == own && in_use.back() == own;
    for_each_cache([&](ThreadCache& cache) {
        cache.heap.lock.reset_in_child(&cache == own);
        if (!was_alone) cache.heap.remote.drop_all();
    });
    for (List<ThreadCache> all = std::exchange(in_use, {}); ThreadCache* cache = all.pop_front();) {
        cache->lifeline.reset();
        if (cache == own) {
            cache->lifeline.try_hold();
        } else {
            cache->drop_blocks();
            cache->heap.try_collect();
        }
        (cache == own ? in_use : abandoned).push_front(cache);
    }
}

}  // namespace pinmalloc::heap
