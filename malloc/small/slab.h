#pragma once

#include <atomic>
#include <span>

#include "malloc/small/misuse.h"
#include "malloc/small/survivors.h"

namespace pinmalloc::heap {

class SlabHeap;

// The record of a span that is cut into blocks of one size. It lies outside the span, and a bitmap
// says which blocks are free, so nothing that a program or a device writes to a block can reach it.
// It changes only under its owner's lock.
class alignas(cache_line_size) Slab {
  public:
    enum class Fill : std::uint8_t { empty, sparse, dense, full };

    // A copy, which needs no lock.
    struct FreeBlocks {
        // Calls `visit(Range)` for each run of the system's pages that holds nothing else.
        template <typename Visit>
        void for_each_run_of_pages(Visit visit) const {
            for (std::size_t at = 0; (at = bitmap.find(true, at, capacity)) != capacity;) {
                const Address first = align_up(begin + at * size, page_size());
                at = bitmap.find(false, at, capacity);
                const Range pages{first, align_down(begin + at * size, page_size())};
                if (!pages.empty()) visit(pages);
            }
        }

        Address begin;
        Bytes size;
        std::size_t capacity;
        std::size_t count;
        Bitmap bitmap;
    };

    void format(Range span, SizeClass size_class);
    // Cuts a slab that is nearly empty anew, around its live blocks. Returns false, and changes
    // nothing, if they leave too little room. `record` is its survivors(), or else an empty one.
    bool try_reformat(Range span, SizeClass size_class, Survivors& record);

    SizeClass size_class() const { return size_class_; }
    std::size_t free_blocks() const { return free_; }
    FreeBlocks free_blocks_in_detail() const {
        return {begin_, block_size(size_class_), capacity_, free_, is_free_};
    }
    Address first_page() const { return align_down(begin_, Pages::size); }
    Survivors* survivors() const { return survivors_.load(std::memory_order_acquire); }
    bool is_mixed() const { return survivors() != nullptr && survivors()->bytes() != 0; }
    // All but what is lost to rounding, and beside survivors.
    Bytes bytes_in_blocks() const {
        return (used_ + free_) * block_size(size_class_) + (is_mixed() ? survivors()->bytes() : 0);
    }

    Fill fill() const {
        if (free_ == 0 && used_ != 0) return Fill::full;
        if (used_ > free_) return Fill::dense;
        if (used_ == 0 && !is_mixed()) return Fill::empty;
        return free_ != 0 ? Fill::sparse : Fill::full;
    }

    // The block, live or free, that holds `address`. Empty if there is none.
    Range block_around(Address address) const;

    // The number of the block that begins at `address`, which lies in this slab; or SIZE_MAX.
    std::size_t index_of(Address address) const {
        const std::size_t index = (address - begin_) * reciprocal_ >> 32;
        return begin_ + index * block_size(size_class_) == address ? index : SIZE_MAX;
    }

    // Writes free blocks to `slots` from the back, the lowest address first. Returns how many.
    std::size_t take(std::span<Address> slots) {
        const std::size_t count = std::min<std::size_t>(slots.size(), free_);
        const Bytes size = block_size(size_class_);
        Address* slot = slots.data() + slots.size();
        for (const Address* last = slot - count; slot != last;) {
            PINMALLOC_ASSERT(summary_ != 0);
            const unsigned at = std::countr_zero(summary_);
            const Address first = begin_ + at * Bitmap::word_bits * size;
            Bitmap::Word bits = is_free_.words[at];
            if (const unsigned low = __builtin_ctzll(bits); bits == ~Bitmap::Word{0} << low) {
                // As in a new slab, the rest of the word is free.
                const std::size_t run = std::min<std::size_t>(Bitmap::word_bits - low, slot - last);
                Address block = first + low * size;
#pragma GCC unroll 4
                for (std::size_t left = run; left != 0; --left, block += size) *--slot = block;
                bits = bits << (run - 1) << 1;
            } else {
                do {
                    *--slot = first + unsigned(__builtin_ctzll(bits)) * size;
                    bits &= bits - 1;
                    if (slot == last) [[unlikely]]
                        break;
                } while (bits != 0);
            }
            is_free_.words[at] = bits;
            if (bits == 0) summary_ &= summary_ - 1;
        }
        free_ -= count;
        used_ += count;
        return count;
    }

    FreeBlocks take_all();

    // Takes back the first of `blocks`, and those right behind it that are this slab's too. Returns
    // how many. None of them is a survivor.
    std::size_t put(std::span<const Address> blocks) {
        const Bytes extent = capacity_ * block_size(size_class_);
        const bool is_alone = blocks.size() == 1 || blocks[1] - begin_ >= extent;
        if (blocks.front() - begin_ >= extent) [[unlikely]]
            refuse(blocks.front());
        const std::size_t count = is_alone ? put_one(blocks.front()) : put_run(blocks, extent);
        PINMALLOC_ASSERT(count <= used_);
        free_ += count;
        used_ -= count;
        return count;
    }

    // The same for one block of a mixed slab, which may be a survivor.
    void put_into_mixed(Address block);

    // Asserts that the counts, the bitmap and the survivors agree.
    void check() const;

    std::atomic<SlabHeap*> owner{nullptr};
    // The heap's growth, in pages, when it last became sparse or was allocated from.
    std::uint32_t stamp = 0;

  private:
    std::size_t put_one(Address block) {
        const std::size_t index = index_of(block);
        if (index == SIZE_MAX || is_free_.test(index)) [[unlikely]]
            refuse(block);
        is_free_.word_of(index) |= Bitmap::bit(index);
        summary_ |= Bitmap::bit(index / Bitmap::word_bits);
        return 1;
    }

    // Neighbours often come in a row, so a word of the bitmap stays in a register for them.
    std::size_t put_run(std::span<const Address> blocks, Bytes extent) {
        const Bytes size = block_size(size_class_);
        const std::uint64_t reciprocal = reciprocal_;
        std::size_t count = 0;
        for (Bytes offset = 0;
             count != blocks.size() && (offset = blocks[count] - begin_) < extent;) {
            const std::size_t at = (offset * reciprocal >> 32) / Bitmap::word_bits;
            const Bytes skipped = at * Bitmap::word_bits * size;
            const Address first = begin_ + skipped;
            const Bytes reach = std::min(Bitmap::word_bits * size, extent - skipped);
            Bitmap::Word bits = is_free_.words[at];
            offset -= skipped;
            do {
                const std::size_t index = offset * reciprocal >> 32;
                if (index * size != offset || (bits >> index & 1) != 0) [[unlikely]]
                    refuse(first + offset);
                bits |= Bitmap::Word{1} << index;
                ++count;
            } while (count != blocks.size() && (offset = blocks[count] - first) < reach);
            is_free_.words[at] = bits;
            summary_ |= Bitmap::bit(at);
        }
        return count;
    }

    void lay_out(Address begin, Address end, SizeClass size_class);
    Range block(std::size_t index) const {
        return Range::at(begin_ + index * block_size(size_class_), block_size(size_class_));
    }
    [[noreturn, gnu::cold]] void refuse(Address block) const;

    // The start of the bitmap shares a cache line with these, and is all of it for most slabs.
    std::uint32_t reciprocal_ = 0;  // Of the block size, times 2^32.
    Address begin_ = 0;             // Of the first block.
    std::atomic<Survivors*> survivors_{nullptr};
    Bitmap::Word summary_ = 0;  // A bit for each word of the bitmap that is not zero.
    std::uint16_t capacity_ = 0;
    std::uint16_t free_ = 0;
    std::uint16_t used_ = 0;  // Live, or in some thread's bin. Survivors overlap the rest.
    std::uint8_t size_class_ = 0;

  public:
    Fill listed_as = Fill::full;  // Which of its owner's lists it is on. Full slabs are on none.

  private:
    Bitmap is_free_;

  public:
    Links<Slab> links;
};
static_assert(sizeof(Slab) == 9 * cache_line_size);

}  // namespace pinmalloc::heap
