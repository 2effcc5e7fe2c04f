#include "malloc/small/threads.h"

#include <utility>

#include "base/clock.h"
#include "base/fence.h"
#include "dispatch/gate.h"
#include "malloc/small/heaps.h"
#include "malloc/small/spare_caches.h"

namespace pinmalloc::heap {
namespace {

using namespace std::chrono_literals;
using State = ThreadCache::State;

constexpr unsigned caches_per_sweep = 32;
constexpr Pages growth_per_sweep = Pages::in(1_MiB);
constexpr Time longest_time_between_sweeps = 250ms;
// Where the kernel refuses the barrier, this is ample for any store to leave its processor.
constexpr Time time_for_stores = 1ms;

// Guards all of these, and each cache's change to or from `idle`.
constinit Mutex mutex{LockRank::thread_caches};
constinit Heaps heaps;
constinit SpareCaches caches;
constinit List<ThreadCache> running;  // Longest since a sweep first.
constinit List<ThreadCache> idle;
constinit unsigned running_count = 0;
constinit bool fences_are_prepared = false;

// How far the fast paths are open.
struct Opening {
    Bytes size_limit = 0;
    Bytes guarded_size_limit = 0;
    Tag closing = 0;
};
constinit Opening opening{.size_limit = largest_small_block + 1};

constinit std::atomic<Time> last_sweep{};

Tag closing() { return opening.closing | (frees_are_metered ? guard_flag : 0); }

// A lone thread needs no sweeps.
void count_running(int change) {
    running_count += change;
    const std::size_t due = growth_of_next_sweep.load(std::memory_order_relaxed);
    if (running_count <= 1 && due != SIZE_MAX) growth_of_next_sweep = SIZE_MAX;
    if (running_count > 1 && due == SIZE_MAX)
        growth_of_next_sweep = (process_heap.growth() + growth_per_sweep).count;
}

// Leaves a cache idle only if it has never had a heap, and there is no memory for one.
void start(ThreadCache& cache, unsigned node, EmptiedSpans& emptied) {
    PINMALLOC_ASSERT(mutex.held());
    const std::lock_guard locked(cache.lock);
    const bool was_idle = cache.state() == State::idle;
    if (!was_idle) heaps.detach(*cache.heap());
    SlabHeap* heap = heaps.attach(node, cache.heap());
    if (heap == nullptr && cache.heap() != nullptr)
        heap = heaps.attach(cache.heap()->node(), cache.heap());
    if (heap == nullptr) return;
    if (was_idle) {
        idle.remove(&cache);
        running.push_back(&cache);
        count_running(1);
    }
    cache.size_limit = opening.size_limit;
    cache.guarded_size_limit = opening.guarded_size_limit;
    cache.start(*heap, closing(), emptied);
}

// An owner reads its limits and its tags without synchronisation, and is right with either value.
void narrow_to(Opening narrower) {
    PINMALLOC_ASSERT(mutex.held() && narrower.size_limit == 0);
    opening = narrower;
    for (const List<ThreadCache>* list : {&running, &idle}) {
        for (ThreadCache* cache : *list) {
            std::atomic_ref(cache->size_limit).store(0);
            std::atomic_ref(cache->guarded_size_limit).store(opening.guarded_size_limit);
            cache->open_to_frees(closing());
        }
    }
}

void make_idle(ThreadCache& cache) {
    PINMALLOC_ASSERT(mutex.held() && cache.lock.taken() && cache.state() != State::idle);
    cache.go_idle();
    heaps.detach(*cache.heap());
    running.remove(&cache);
    count_running(-1);
    idle.push_front(&cache);
}

// A thread that calls the heap in the last round of its destructors exits without giving its cache
// back. Looking at one owner of each list for each new cache keeps the number of those small.
ThreadCache* take_from_dead_thread() {
    for (List<ThreadCache>* list : {&idle, &running}) {
        ThreadCache* cache = list->front();
        if (cache == nullptr) continue;
        if (cache->lifeline.try_hold()) return cache;
        list->remove(cache);
        list->push_back(cache);
    }
    return nullptr;
}

void retire(ThreadCache* cache) {
    idle.remove(cache);
    cache->lifeline.let_go();
    caches.give_back(cache);
}

// The marks that it finds are at least `time_for_stores` old.
void sweep(Time least_gap) {
    EmptiedSpans emptied;
    if (!mutex.try_lock()) return;
    const Locked locked(mutex, std::adopt_lock);
    if (running_count <= 1 || now() - last_sweep.load() < least_gap) return;
    growth_of_next_sweep = (process_heap.growth() + growth_per_sweep).count;
    bool fenced = false;
    for (unsigned left = std::min(running_count, caches_per_sweep); left != 0; --left) {
        ThreadCache& cache = *running.pop_front();
        running.push_back(&cache);
        if (!cache.lock.try_lock()) continue;
        const std::lock_guard visiting(cache.lock, std::adopt_lock);
        if (cache.state() == State::active) {
            if (cache.has_been_quiet() && !cache.mark_bins()) make_idle(cache);
        } else {
            if (!std::exchange(fenced, true)) fence_all_threads();
            cache.drain_marked_bins(emptied);
            make_idle(cache);
        }
    }
    last_sweep = now();
}

}  // namespace

ThreadCache* acquire_cache() {
    const unsigned node = current_node();
    EmptiedSpans emptied;
    const Locked locked(mutex);
    if (!std::exchange(fences_are_prepared, true))
        prepare_fences();  // Cheap while there is one thread.
    ThreadCache* cache = take_from_dead_thread();
    if (cache == nullptr) {
        cache = caches.take();
        if (cache == nullptr) return nullptr;
        cache->lifeline.try_hold();
        idle.push_front(cache);
    }
    start(*cache, node, emptied);
    if (cache->state() != State::idle) return cache;
    retire(cache);
    return nullptr;
}

void release_cache(ThreadCache* cache) {
    EmptiedSpans emptied;
    cache->flush(emptied);
    const Locked locked(mutex);
    if (const std::lock_guard visiting(cache->lock); cache->state() != State::idle)
        make_idle(*cache);
    retire(cache);
}

void choose_heap(ThreadCache& cache) {
    const unsigned node = current_node();
    EmptiedSpans emptied;
    const Locked locked(mutex);
    start(cache, node, emptied);
}

bool could_have_better_heap(const SlabHeap& heap) { return heaps.has_better(heap, current_node()); }

void close_fast_paths() {
    const Locked locked(mutex);
    narrow_to({.closing = no_tag});
}

// The profiler's rations know nothing of the guard, so these two together close everything.
void close_allocation_fast_path() {
    const Locked locked(mutex);
    narrow_to({.closing = opening.closing != 0 ? no_tag : 0});
}

void guard_fast_paths() {
    const Locked locked(mutex);
    const Bytes limit = std::max(opening.size_limit, opening.guarded_size_limit);
    narrow_to({.guarded_size_limit = limit, .closing = limit != 0 ? guard_flag : no_tag});
}

void meter_frees(bool wanted) {
    const Locked locked(mutex);
    frees_are_metered = wanted;
    for (ThreadCache* cache : running) cache->open_to_frees(closing());
}

void* allocate_apart(const void* like) {
    const Bytes size = small_block_size(like, page_map.tag(address_of(like)));
    const SizeClass size_class =
        std::ranges::find(class_shapes, size, &ClassShape::block_size) - class_shapes.begin();
    mutex.lock();
    SlabHeap* heap = heaps.apart();
    mutex.unlock();
    if (heap == nullptr) return nullptr;
    Address block = 0;
    return heap->take(size_class, {&block, 1}) != 0 ? pointer_to(block)
                                                    : heap->allocate_from_new_slab(size_class);
}

void sweep_if_grown_enough() {
    if (now() - last_sweep.load(std::memory_order_relaxed) >= time_for_stores)
        sweep(time_for_stores);
}

void sweep_if_time_has_passed() {
    if (growth_of_next_sweep.load(std::memory_order_relaxed) == SIZE_MAX) return;
    if (coarse_now() - last_sweep.load(std::memory_order_relaxed) >= longest_time_between_sweeps)
        sweep(longest_time_between_sweeps);
}

void drain_all_caches(ThreadCache* own) {
    EmptiedSpans emptied;
    if (own != nullptr) own->flush(emptied);
    const Locked locked(mutex);
    bool any = false;
    for (ThreadCache* cache : running) {
        if (cache == own) continue;
        const std::lock_guard visiting(cache->lock);
        any |= cache->mark_bins();
    }
    if (any && !fence_all_threads()) {
        const Time end = now() + time_for_stores;
        while (now() < end) sleep_for(time_for_stores);
    }
    for (ThreadCache *cache = running.front(), *next = nullptr; cache != nullptr; cache = next) {
        next = cache->links.next;
        const std::lock_guard visiting(cache->lock);
        if (cache == own || cache->state() != State::marked) continue;
        cache->drain_marked_bins(emptied);
        make_idle(*cache);
    }
}

bool trim_slabs(SlabTrim& trim) {
    bool any = false;
    heaps.for_each([&](SlabHeap& heap) { any |= heap.release_free_pages(trim); });
    return any;
}

SlabCounts count_slabs() {
    const NoCheckpoint no_checkpoint;
    SlabCounts counts;
    const Locked locked(mutex);
    heaps.for_each([&](SlabHeap& heap) { heap.add_counts(counts); });
    for (ThreadCache* cache : running) {
        const std::lock_guard visiting(cache->lock);
        cache->add_counts(counts);
    }
    // A block that moved meanwhile may have been counted twice.
    if (counts.live > counts.held) counts.live = 0;
    return counts;
}

void stop_threads() {
    mutex.lock();
    heaps.for_each([](SlabHeap& heap) { heap.lock.lock(); });
}

void resume_threads() {
    heaps.for_each([](SlabHeap& heap) { heap.lock.unlock(); });
    mutex.unlock();
}

// The other threads stopped at unknown points, so the child does without their caches and the few
// blocks in them. It does not even touch them, which would copy a page for each.
void forget_other_threads(ThreadCache* own) {
    mutex.reset();
    heaps.for_each([](SlabHeap& heap) {
        heap.lock.unlock();
        while (heap.threads != 0) heaps.detach(heap);
    });
    running = idle = {};
    count_running(-static_cast<int>(running_count));
    CacheBudget::forget_others(own != nullptr ? &own->budget : nullptr);
    if (own == nullptr) return;
    if (own->state() == State::idle) return idle.push_front(own);
    heaps.attach(own->heap()->node(), own->heap());
    running.push_front(own);
    count_running(1);
}

}  // namespace pinmalloc::heap
