#include "malloc/small/slab.h"

#include <utility>

#include "base/message.h"

namespace pinmalloc::heap {

void Slab::format(Range span, SizeClass size_class) {
    // What is left over shifts the blocks, by another number of cache lines in each slab.
    const Bytes slack = is_staggered(size_class) ? span.size() % block_size(size_class) : 0;
    const std::uint32_t hash = static_cast<std::uint32_t>(span.begin >> Pages::shift) * 0x9e3779b1U;
    const Bytes lines = std::min(slack, 4_KiB - 1) / cache_line_size + 1;
    lay_out(span.begin + (hash * lines >> 32) * cache_line_size, span.end, size_class);
    survivors_.store(nullptr, std::memory_order_relaxed);
}

void Slab::lay_out(Address begin, Address end, SizeClass size_class) {
    const auto size = static_cast<std::uint32_t>(block_size(size_class));
    begin_ = begin;
    size_class_ = static_cast<std::uint8_t>(size_class);
    reciprocal_ = UINT32_MAX / size + 1;
    free_ = capacity_ =
        std::min<std::size_t>(static_cast<std::uint32_t>(end - begin) / size, Bitmap::size);
    used_ = 0;
    summary_ = 0;
    Bitmap::for_each_word(0, capacity_, [this](std::size_t at, Bitmap::Word mask) {
        is_free_.words[at] = mask;
        summary_ |= Bitmap::bit(at);
    });
}

bool Slab::try_reformat(Range span, SizeClass size_class, Survivors& record) {
    PINMALLOC_ASSERT(span.size() <= Survivors::reach && size_class != size_class_);
    const Bytes size = block_size(size_class);
    if (size > span.size() / 2 || used_ * block_size(size_class_) > span.size() / 4) return false;

    const auto for_each_used_block = [&](auto visit) {
        is_free_.for_each(false, capacity_, [&](std::size_t index) {
            if (!record.overlap(block(index))) visit(block(index));
        });
    };
    Bitmap overlapped;
    const auto note = [&](Range live) {
        overlapped.set((live.begin - span.begin) / size, (live.end - 1 - span.begin) / size + 1);
    };
    record.for_each(note);
    for_each_used_block(note);
    std::size_t room = span.size() / size;
    overlapped.for_each(true, span.size() / size, [&](std::size_t) { --room; });
    if (room * size < span.size() / 4) return false;

    for_each_used_block([&](Range live) { record.add(live); });
    survivors_.store(&record, std::memory_order_release);
    lay_out(span.begin, span.end, size_class);
    Bitmap::for_each_word(0, capacity_, [&](std::size_t at, Bitmap::Word) {
        if ((is_free_.words[at] &= ~overlapped.words[at]) == 0) summary_ &= ~Bitmap::bit(at);
    });
    free_ = static_cast<std::uint16_t>(room);
    return true;
}

Slab::FreeBlocks Slab::take_all() {
    const FreeBlocks blocks = free_blocks_in_detail();
    is_free_.clear(0, capacity_);
    summary_ = 0;
    used_ += std::exchange(free_, 0);
    return blocks;
}

Range Slab::block_around(Address address) const {
    if (const Range survivor = is_mixed() ? survivors()->around(address) : Range{};
        !survivor.empty())
        return survivor;
    const std::size_t index = (address - begin_) / block_size(size_class_);
    if (index >= capacity_ || (is_mixed() && survivors()->overlap(block(index)))) return {};
    return block(index);
}

void Slab::put_into_mixed(Address address) {
    Survivors& record = *survivors();
    const Range freed = block_around(address);
    if (freed.begin != address) refuse(address);
    if (!record.begins_at(address)) return static_cast<void>(put({&address, 1}));
    record.remove(freed);
    for (std::size_t index = (address - begin_) / block_size(size_class_);
         index < capacity_ && block(index).begin < freed.end; ++index) {
        if (record.overlap(block(index))) continue;
        is_free_.word_of(index) |= Bitmap::bit(index);
        summary_ |= Bitmap::bit(index / Bitmap::word_bits);
        ++free_;
    }
}

void Slab::check() const {
    std::size_t free = 0;
    Bitmap::Word summary = 0;
    is_free_.for_each(true, capacity_, [&](std::size_t index) {
        ++free;
        summary |= Bitmap::bit(index / Bitmap::word_bits);
    });
    std::size_t overlapped = 0;
    for (std::size_t index = 0; is_mixed() && index < capacity_; ++index) {
        if (!survivors()->overlap(block(index))) continue;
        PINMALLOC_ASSERT(!is_free_.test(index));
        ++overlapped;
    }
    PINMALLOC_ASSERT(free == free_ && summary == summary_);
    PINMALLOC_ASSERT(free + used_ + overlapped == capacity_);
}

void Slab::refuse(Address address) const {
    const Range around = block_around(address);
    if (around.begin == address) misuse::double_free(pointer_to(address));
    fatal("free(%p): invalid pointer: no block that malloc returned begins there",
          pointer_to(address));
}

}  // namespace pinmalloc::heap
