// realloc: in place where it can be, by moving pages if the block is big, and otherwise by copying.
#include <cstring>
#include <optional>
#include <utility>

#include "dispatch/participants.h"
#include "malloc/core/allocator.h"
#include "malloc/core/foreign.h"
#include "malloc/core/host.h"
#include "malloc/core/large.h"
#include "malloc/core/moment.h"
#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {
namespace {

// A move leaves a hole and a kernel mapping of its own, so there must be few of them.
constexpr Bytes least_moved = 8_MiB;

void free_part(Span* part) {
    if (part == nullptr) return;
    part->state = Span::State::cached;
    process_heap.free(part, Heap::Caching::none);  // So that it joins its neighbours.
}

bool resize_in_place(Span* span, Bytes size) {
    const Pages pages = Pages::to_hold(span->offset + size);
    // A block that grows by small steps gets room for more, which spares it the heap's lock.
    const Pages roomy = Pages::to_hold((span->pages() + span->pages() / 8).bytes());
    if (pages > span->pages() && !process_heap.extend(span, pages, std::max(pages, roomy)))
        return false;
    // What is left over is room to grow, unless the program is cutting the block down.
    const bool cut = size < std::exchange(span->requested, size);
    if (!cut || pages >= span->pages() - span->pages() / 8) return true;
    if (size <= largest_small_block) return false;
    free_part(process_heap.split(span, span->begin + pages.bytes()));
    return true;
}

// A large block gets room to grow, which keeps the copying linear. That room may be resident, so a
// long one, which will grow in place, gets little.
Bytes with_room(Bytes old_size, Bytes size) {
    return std::max(size, old_size + std::max(std::min(old_size / 2, 256_KiB), old_size / 16));
}

// Where a block moves to. Outside `dirty` it reads as zero.
struct Home {
    void* block = nullptr;
    Range dirty{0, UINTPTR_MAX};
};

Home try_grow(Bytes old_size, Bytes size) {
    const Bytes small = with_room_to_grow(old_size, size);
    if (small <= largest_small_block) return {try_allocate({small})};
    const Pages pages = Pages::to_hold(with_stagger(with_room(old_size, size), least_alignment));
    const Heap::Taken taken =
        process_heap.allocate({.pages = pages, .use = Use::growing, .copied = old_size});
    if (taken.span == nullptr) return {};
    return {place_block(taken.span, size, least_alignment), taken.dirty};
}

// Frame by frame, since the kernel refuses a range that spans two of its mappings. One that must be
// copied goes at once, so that the block never takes its memory twice.
void move_frames(Range frames, void* target) {
    const bool may_move = !host.others_listen();
    Address to = address_of(target);
    for (Address at = frames.begin; at < frames.end; at += frame_size, to += frame_size) {
        const Range frame = Range::at(at, frame_size);
        const bool is_plain = !process_heap.marks().any(frame);
        page_map.set_flags(frame, 0);
        if (may_move && is_plain && os::move(frame, to)) continue;
        copy_sparsely(to, frame, {});
        os::unmap(frame);
    }
}

// The block keeps its place within a frame, so huge pages stay whole. Null if it is better copied.
void* try_move_pages(Span* span, Bytes size, Caller caller) {
    const Range old = span->block();
    const Range frames{align_up(old.begin, frame_size), align_down(old.end, frame_size)};
    if (frames.empty() || frames.size() < least_moved || !process_heap.may_release_block(span))
        return nullptr;
    const Bytes skew = span->begin % frame_size;
    const Pages pages = Pages::to_hold(skew + span->offset + with_room(old.size(), size));
    if (span->pages() < always_mapped_by_glibc && process_heap.retains(pages)) return nullptr;
    const Moment moment(caller);
    if (!moment) return nullptr;
    Span* front =
        process_heap.allocate({pages, frame_size, Use::growing, skew + span->range().size(), true})
            .span;
    if (front == nullptr) return nullptr;
    Span* home =
        skew != 0 ? process_heap.split(front, front->begin + skew) : std::exchange(front, nullptr);
    free_part(front);
    if (home == nullptr) return nullptr;
    home->offset = span->offset;
    home->requested = size;

    // Where a split fails, more is copied.
    Span* tail = frames.end < span->end ? process_heap.split(span, frames.end) : nullptr;
    Span* middle = span->end != frames.end       ? nullptr
                   : span->begin == frames.begin ? std::exchange(span, nullptr)
                                                 : process_heap.split(span, frames.begin);
    const auto new_address = [&](Address at) { return home->block().begin + (at - old.begin); };
    for (Span* part : {span, tail}) {
        if (part == nullptr) continue;
        copy_sparsely(new_address(part->block().begin), part->block(), {});
        free_part(part);
    }
    if (middle != nullptr) {
        // Our caches' registrations grow over free pages, and clean ones may be resident too.
        const Range replaced = Range::at(new_address(frames.begin), frames.size());
        std::optional<Report> report;
        if (newest_participant() != nullptr) report.emplace(replaced);
        process_heap.release_block(middle, move_frames, replaced.pointer());
        process_heap.huge_pages().repeat(replaced);
    }
    return home->block().pointer();
}

void* move(void* block, Bytes old_size, Span* span, Bytes size, Caller caller) {
    if (span != nullptr && size > old_size) {
        if (void* moved = try_move_pages(span, size, caller)) return moved;
    }
    Home home = size > old_size ? try_grow(old_size, size) : Home{};
    if (home.block == nullptr) home.block = allocate({size}, caller);
    // The last resort of that allocation may have made room to grow in.
    if (home.block == nullptr)
        return size <= old_size || (span != nullptr && resize_in_place(span, size)) ? block
                                                                                    : nullptr;
    const Range contents = Range::at(block, std::min(size, old_size));
    if (span != nullptr && !span->is_dense) {
        copy_sparsely(address_of(home.block), contents, home.dirty);
    } else {
        memcpy(home.block, block, contents.size());
    }
    deallocate(block, caller);
    return home.block;
}

}  // namespace

void* reallocate(void* block, Bytes size, Caller caller) {
    if (size > largest_request) return nullptr;
    if (const Tag tag = page_map.tag(address_of(block))) {
        const Bytes old_size = small_block_size(block, tag);
        return suits(old_size, size) ? block : move(block, old_size, nullptr, size, caller);
    }
    Span* span = large_block_at(block);
    if (span == nullptr)
        return move(block, foreign::usable_size("realloc", block), nullptr, size, caller);
    if (!resize_in_place(span, size)) block = move(block, span->block().size(), span, size, caller);
    if (process_heap.has_surplus()) settle(caller);
    return block;
}

}  // namespace pinmalloc::heap
