#include "malloc/small/thread_cache.h"

#include <cstring>
#include <utility>

#include "malloc/small/threads.h"

namespace pinmalloc::heap {
namespace {

constexpr Bytes size_in(Bin bin) { return bin == remote_bin ? 128 : block_size(bin); }

// The capacities of a bin, in blocks.
struct Steps {
    std::uint16_t first;
    // Reached by a run of refills or of overflows, which a longer batch would make little cheaper.
    std::uint16_t batch;
    // Reached by running over and empty in turn, when the bin can serve the thread all by itself.
    std::uint16_t most;
};

constexpr std::array<Steps, bin_count> steps = [] {
    std::array<Steps, bin_count> all{};
    for (Bin bin = 0; bin < bin_count; ++bin) {
        const auto blocks = [bin](Bytes bytes, Bytes most) {
            return static_cast<std::uint16_t>(std::min(bytes / size_in(bin), most));
        };
        all[bin] = {blocks(2_KiB, 16), blocks(32_KiB, 128), blocks(512_KiB, 512)};
    }
    return all;
}();

constexpr Bytes largest_remote_block = 1_KiB;
constexpr unsigned blocks_sent_home_before_reuse = 1024;
constexpr unsigned refills_per_look_at_heap = 32;
constexpr unsigned refusals_per_fresh_start = 16384;

}  // namespace

ThreadCache::ThreadCache() {
    for (Bin bin = 0; bin <= bin_count; ++bin) layout_[bin].bottom = 1 + 2 * bin;
    for (Bin bin = 0; bin < bin_count; ++bin) {
        slots[layout_[bin].bottom] = 0;
        set_length(bin, 0);
    }
    lifeline.reset();
}

inline void ThreadCache::enter() {
    lock.lock();
    ++slow_paths_;
    while (state() != State::active) [[unlikely]] {
            lock.unlock();
            choose_heap(*this);
            lock.lock();
        }
}

bool ThreadCache::deallocate(void* block, Tag tag) {
    if (state() != State::active) choose_heap(*this);
    const Tag unmixed = unmixed_tag(address_of(block), tag);
    const bool reusable = unmixed != no_tag && unmixed == heap_->tag_for(class_of_tag(unmixed));
    if (!reusable &&
        (unmixed == no_tag || block_size(class_of_tag(unmixed)) > largest_remote_block))
        return put_into_slab(block);
    const Bin bin = reusable ? class_of_tag(unmixed) : remote_bin;
    const Push pushed = push(bin, block);
    if (pushed == Push::already_on_top) misuse::double_free(block);
    return pushed == Push::overflowed && overflow(bin);
}

void* ThreadCache::refill(SizeClass size_class) {
    if (++refills_ % refills_per_look_at_heap == 0 && could_have_better_heap(*heap_))
        choose_heap(*this);
    {
        EmptiedSpans emptied;
        enter();
        const std::lock_guard locked(lock, std::adopt_lock);
        if (length(size_class) != 0) return pop(size_class);  // It had met a mark.
        const bool in_a_run = note_event(size_class, Event::refill, emptied);
        Layout& layout = layout_[size_class];
        const std::size_t most = layout.capacity - layout.capacity / (in_a_run ? 8 : 2);
        layout.next_refill = std::min<std::size_t>(
            std::max(2 * layout.next_refill, 4), std::max<std::size_t>(steps[size_class].batch, 1));
        const std::span<Address> room =
            blocks(size_class, std::min<std::size_t>(layout.next_refill, most) + 1);
        if (const std::size_t count = heap_->take(size_class, room)) {
            const Address block = room.back();
            if (count != room.size()) std::ranges::copy(room.last(count), room.begin());
            set_length(size_class, count - 1);
            return pointer_to(block);
        }
    }
    return heap_->allocate_from_new_slab(size_class);
}

bool ThreadCache::overflow(Bin bin) {
    EmptiedSpans emptied;
    enter();
    const std::lock_guard locked(lock, std::adopt_lock);
    if (length(bin) <= layout_[bin].capacity) {  // It is only time that has run out.
        set_length(bin, length(bin));
        return true;
    }
    const bool in_a_run =
        layout_[bin].last_event == Event::teardown || note_event(bin, Event::overflow, emptied);
    const std::size_t before = length(bin);
    const std::size_t capacity = layout_[bin].capacity;
    if (before <= capacity) return emptied.bytes() != 0;
    // The newest block stays, so that a second free of it shows.
    flush_all_but(bin, in_a_run ? std::min<std::size_t>(capacity, 1) : (capacity + 1) / 2, emptied);
    // Where single blocks were all that kept slabs in use, so would those that wait in the bin be.
    if (emptied.bytes() > 4 * before * size_in(bin) + 128_KiB) {
        halve(bin, emptied);
        layout_[bin].last_event = Event::teardown;  // Keeps the bin from growing again.
    } else if (emptied.bytes() == 0) {
        layout_[bin].last_event = Event::overflow;
    }
    return emptied.bytes() != 0;
}

void ThreadCache::flush(EmptiedSpans& emptied) {
    const std::lock_guard locked(lock);
    remove_marks();
    if constexpr (assertions_enabled) check();
    for (Bin bin = 0; bin < bin_count; ++bin) {
        if (length(bin) != 0) flush_all_but(bin, 0, emptied);
    }
}

// Only the owner can look at whole bins. A block that was freed twice is left to its slab, which
// has a message for the user.
void ThreadCache::check() {
    Bytes capacity_bytes = 0;
    for (Bin bin = 0; bin < bin_count; ++bin) {
        const Layout& layout = layout_[bin];
        PINMALLOC_ASSERT(layout_[bin + 1].bottom == layout.bottom + layout.capacity + 2);
        PINMALLOC_ASSERT(slots[layout.bottom] == 0 && length(bin) <= layout.capacity + 1U);
        capacity_bytes += layout.capacity * size_in(bin);
        for (const Address block : blocks(bin, length(bin))) {
            PINMALLOC_ASSERT(block != 0 && (block & visitors_mark) == 0);
            const Bytes size = SlabHeap::block_around(block).size();
            PINMALLOC_ASSERT(size == 0 || bin == remote_bin || size == block_size(bin));
        }
    }
    PINMALLOC_ASSERT(capacity_bytes == capacity_bytes_ &&
                     layout_[bin_count].bottom <= slots.size());
}

void ThreadCache::set_length(Bin bin, std::size_t length) {
    const Layout& layout = layout_[bin];
    PINMALLOC_ASSERT(length <= layout.capacity + 1U && slots[layout.bottom] == 0);
    heads.set(bin, layout.bottom + length,
              layout.capacity - std::min<std::size_t>(length, layout.capacity));
}

void ThreadCache::flush_all_but(Bin bin, std::size_t kept, EmptiedSpans& emptied) {
    const std::span<Address> all = blocks(bin, length(bin));
    PINMALLOC_ASSERT(lock.taken() && !has_marks_ && kept <= all.size());
    SlabHeap::put(all.first(all.size() - kept), emptied);
    std::ranges::copy(all.last(kept), all.begin());
    set_length(bin, kept);
}

// ---- The capacities ----

// Doubles the capacity where that would have helped. Returns whether the last event was the same.
inline bool ThreadCache::note_event(Bin bin, Event event, EmptiedSpans& emptied) {
    const Event last = std::exchange(layout_[bin].last_event, event);
    const std::size_t capacity = layout_[bin].capacity;
    const bool turned = last == Event::overflow && event == Event::refill;
    const std::size_t most = turned          ? steps[bin].most
                             : last == event ? steps[bin].batch
                                             : steps[bin].first;
    if (capacity >= most) return last == event;

    const std::size_t wanted =
        std::min(std::max<std::size_t>({2 * capacity, steps[bin].first, 1}), most);
    const std::size_t more = wanted - capacity;
    // Enough slots are set aside for every bin to have its first few.
    const std::size_t slots_left = slots.size() - layout_[bin_count].bottom;
    if (wanted <= steps[bin].first
            ? more <= slots_left
            : more + 512 <= slots_left && budget.cover(capacity_bytes_ + more * size_in(bin))) {
        resize(bin, wanted);
    } else if (++refusals_ % refusals_per_fresh_start == 0) {
        // The room may be with sizes that the thread has done with. Those in use win it back.
        for (Bin each = 0; each < bin_count; ++each) halve(each, emptied);
    }
    return last == event;
}

void ThreadCache::halve(Bin bin, EmptiedSpans& emptied) {
    const std::size_t capacity = layout_[bin].capacity / 2;
    if (length(bin) > capacity) flush_all_but(bin, capacity, emptied);
    if (layout_[bin].capacity != 0) resize(bin, capacity);
}

// The bins lie side by side, so that a thread that uses few sizes touches little memory.
void ThreadCache::resize(Bin bin, std::size_t capacity) {
    const std::ptrdiff_t change = static_cast<std::ptrdiff_t>(capacity) - layout_[bin].capacity;
    const std::size_t next = layout_[bin + 1].bottom;
    const std::size_t end = layout_[bin_count].bottom;
    PINMALLOC_ASSERT(end + change <= slots.size() && length(bin) <= capacity + 1);
    memmove(slots.data() + next + change, slots.data() + next, (end - next) * sizeof(Address));
    for (Bin later = bin + 1; later < bin_count; ++later) heads.shift(later, change);
    for (Bin later = bin + 1; later <= bin_count; ++later) layout_[later].bottom += change;
    capacity_bytes_ += change * size_in(bin);
    layout_[bin].capacity = static_cast<std::uint16_t>(capacity);
    set_length(bin, length(bin));
}

// ---- Going idle, and coming back ----

void ThreadCache::start(SlabHeap& heap, Tag closing, EmptiedSpans& emptied) {
    remove_marks();
    const bool keeps_node = heap_ == nullptr || heap_->node() == heap.node();
    heap_ = &heap;
    spans = nullptr;
    frees_until_clock = frees_per_clock = 0;
    left_to_send_home = blocks_sent_home_before_reuse;
    for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
        if (!keeps_node) flush_all_but(size_class, 0, emptied);
        accepted[size_class] = heap.tag_for(size_class) | closing;
    }
    // The capacities are still those from before, which spares a new thread the time to earn them.
    while (!budget.cover(capacity_bytes_)) {
        for (Bin bin = 0; bin < bin_count; ++bin) halve(bin, emptied);
    }
    for (Layout& layout : layout_) layout = {layout.bottom, layout.capacity, Event::none, 0};
    state_.store(State::active, std::memory_order_relaxed);
}

// A wrong yes costs the owner one refill for each bin.
bool ThreadCache::has_been_quiet() {
    const std::uint64_t sum = heads.checksum() + slow_paths_;
    return std::exchange(heads_when_last_asked_, sum) == sum;
}

bool ThreadCache::mark_bins() {
    close_to_frees();  // Or blocks could pile up above the marks, where no sweep would find them.
    bool any = false;
    for (Bin bin = 0; bin < bin_count; ++bin) {
        const std::size_t top = heads.top_for_visitor(bin);
        if (top <= layout_[bin].bottom) continue;
        std::atomic_ref(slots[top]).fetch_or(visitors_mark);
        any = has_marks_ = true;
    }
    state_.store(State::marked, std::memory_order_relaxed);
    return any;
}

void ThreadCache::drain_marked_bins(EmptiedSpans& emptied) {
    for (Bin bin = 0; has_marks_ && bin < bin_count; ++bin) {
        std::size_t mark = heads.top_for_visitor(bin);
        const std::size_t bottom = layout_[bin].bottom;
        while (mark > bottom && (std::atomic_ref(slots[mark]).load() & visitors_mark) == 0) --mark;
        // The owner may read the marked slot at any time, so the blocks leave from a copy.
        for (std::size_t at = bottom + 1; at <= mark;) {
            std::array<Address, 64> batch;
            std::size_t count = 0;
            for (; count < batch.size() && at <= mark; ++at) {
                const std::atomic_ref slot(slots[at]);
                if (const Address block = slot.load(std::memory_order_relaxed) & ~visitors_mark)
                    batch[count++] = block;
                slot.store(0, std::memory_order_relaxed);
            }
            SlabHeap::put({batch.data(), count}, emptied);
        }
    }
}

void ThreadCache::remove_marks() {
    if (!std::exchange(has_marks_, false)) return;
    for (Bin bin = 0; bin < bin_count; ++bin) {
        const std::span<Address> all = blocks(bin, length(bin));
        std::size_t kept = 0;
        for (const Address slot : all) {
            if ((slot & ~visitors_mark) != 0) all[kept++] = slot & ~visitors_mark;
        }
        set_length(bin, kept);
    }
}

void ThreadCache::go_idle() {
    close_to_frees();
    budget.repay();
    state_.store(State::idle, std::memory_order_relaxed);
}

void ThreadCache::close_to_frees() {
    for (Tag& tag : accepted) std::atomic_ref(tag).store(no_tag, std::memory_order_relaxed);
}

void ThreadCache::open_to_frees(Tag closing) {
    if (state() != State::active) return;
    for (SizeClass size_class = 0; size_class < class_count; ++size_class)
        std::atomic_ref(accepted[size_class])
            .store(heap_->tag_for(size_class) | closing, std::memory_order_relaxed);
}

void ThreadCache::add_counts(SlabCounts& counts) {
    for (Bin bin = 0; bin < bin_count; ++bin) {
        const std::size_t bottom = layout_[bin].bottom;
        const std::size_t top = std::max(heads.top_for_visitor(bin), bottom);
        if (bin != remote_bin && !has_marks_) {
            counts.free_blocks[bin] += top - bottom;
            counts.live -= (top - bottom) * block_size(bin);
            continue;
        }
        for (std::size_t at = bottom + 1; at <= top; ++at) {
            const Address block = std::atomic_ref(slots[at]).load() & ~visitors_mark;
            if (block == 0) continue;
            // No block leaves the remote bin while the lock is held.
            const Bytes size = bin == remote_bin
                                   ? small_block_size(pointer_to(block), page_map.tag(block))
                                   : block_size(bin);
            ++counts.free_blocks[bin == remote_bin ? class_for(size) : bin];
            counts.live -= size;
        }
    }
}

}  // namespace pinmalloc::heap
