#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace pinmalloc::heap {

// One bit for each block of a slab, or for each 16 bytes of one that is reformatted.
struct Bitmap {
    using Word = std::uint64_t;
    static constexpr std::size_t word_bits = 64;
    static constexpr std::size_t size = word_bits * word_bits;

    static constexpr Word bit(std::size_t index) { return Word{1} << index % word_bits; }
    Word& word_of(std::size_t index) { return words[index / word_bits]; }

    bool test(std::size_t index) const { return (words[index / word_bits] & bit(index)) != 0; }

    // These take the bits from `begin` up to, but without, `end`.
    void set(std::size_t begin, std::size_t end) {
        for_each_word(begin, end, [this](std::size_t at, Word mask) { words[at] |= mask; });
    }
    void clear(std::size_t begin, std::size_t end) {
        for_each_word(begin, end, [this](std::size_t at, Word mask) { words[at] &= ~mask; });
    }
    bool any(std::size_t begin, std::size_t end) const {
        Word found = 0;
        for_each_word(begin, end, [&](std::size_t at, Word mask) { found |= words[at] & mask; });
        return found != 0;
    }

    // The first bit that has this value, or else `end`.
    std::size_t find(bool value, std::size_t begin, std::size_t end) const {
        for (; begin < end; begin += word_bits - begin % word_bits) {
            const Word word = value ? words[begin / word_bits] : ~words[begin / word_bits];
            if (const Word rest = word >> begin % word_bits)
                return std::min(end, begin + std::countr_zero(rest));
        }
        return end;
    }

    // Calls `visit(index)` for each bit below `end` that has this value.
    template <typename Visit>
    void for_each(bool value, std::size_t end, Visit visit) const {
        for_each_word(0, end, [&](std::size_t at, Word mask) {
            for (Word bits = (value ? words[at] : ~words[at]) & mask; bits != 0; bits &= bits - 1)
                visit(at * word_bits + std::countr_zero(bits));
        });
    }

    template <typename Visit>
    static void for_each_word(std::size_t begin, std::size_t end, Visit visit) {
        while (begin < end) {
            const std::size_t count = std::min(end - begin, word_bits - begin % word_bits);
            visit(begin / word_bits, ~Word{0} >> (word_bits - count) << begin % word_bits);
            begin += count;
        }
    }

    std::array<Word, word_bits> words{};
};

}  // namespace pinmalloc::heap
