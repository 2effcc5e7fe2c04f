#include "malloc/layers/guard.h"

#include <cstring>
#include <span>

#include "base/assert.h"
#include "malloc/core/blocks.h"

namespace pinmalloc::heap::check {
namespace {

// Neither 0 nor a byte of UTF-8, which are what most overruns write.
constexpr unsigned char pattern = 0xfb;
constexpr Bytes longest_pattern = 64;
// As a pointer this faults, and as a number it stands out.
constexpr unsigned char poison_byte = 0xdf;

// Scrambled, so that no plain number which an overrun leaves there passes for a size.
Bytes& size_word(Range block) { return *pointer_to<Bytes>(block.end - sizeof(Bytes)); }
Bytes scramble(Bytes word, Range block) { return word ^ ~block.begin; }

std::span<unsigned char> pattern_after(Range block, Bytes size) {
    return {pointer_to<unsigned char>(block.begin + size),
            std::min(block.size() - sizeof(Bytes) - size, longest_pattern)};
}

}  // namespace

void write_guard(Range block, Bytes size) {
    PINMALLOC_ASSERT(size + guard_size <= block.size());
    if (!is_plain_memory(block)) return;
    std::ranges::fill(pattern_after(block, size), pattern);
    size_word(block) = scramble(size, block);
}

Bytes verify_guard(const char* function, Range block) {
    if (!is_plain_memory(block)) return block.size();
    const Bytes size = scramble(size_word(block), block);
    if (size > block.size() - guard_size) {
        fatal("%s(%p): overrun: the block was written past its end", function, block.pointer());
    }
    const std::span bytes = pattern_after(block, size);
    const auto changed = std::ranges::find_if(bytes, [](int byte) { return byte != pattern; });
    if (changed != bytes.end()) {
        fatal("%s(%p): overrun: byte %zu of the %zu-byte block was written", function,
              block.pointer(), size + (changed - bytes.begin()), size);
    }
    return size;
}

void poison(Range range) { memset(range.pointer(), poison_byte, range.size()); }

Bytes find_unpoisoned(Range range) {
    const std::span bytes(pointer_to<const unsigned char>(range.begin), range.size());
    if (bytes[0] == poison_byte && memcmp(&bytes[0], bytes.data() + 1, bytes.size() - 1) == 0)
        return bytes.size();
    return std::ranges::find_if(bytes, [](int byte) { return byte != poison_byte; }) -
           bytes.begin();
}

}  // namespace pinmalloc::heap::check
