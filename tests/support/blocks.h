// For tests that use the heap as a program does.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/units.h"
#include "tests/support/test.h"

namespace test {

using pinmalloc::Bytes;
using pinmalloc::Range;
using pinmalloc::operator""_KiB;
using pinmalloc::operator""_MiB;

// More than the heap retains of a block that it has not seen before.
constexpr Bytes one_off = 256_MiB;

// A size from each path that an allocator is likely to have.
constexpr std::array<Bytes, 7> typical_sizes{8, 200, 3000, 20_KiB, 200_KiB, 1_MiB, 6_MiB};

// Hides a value, so that the compiler does not warn of a mistake that is made on purpose.
template <typename T>
T hidden(T value) {
    asm volatile("" : "+r"(value));
    return value;
}

inline char* allocate(Bytes size) {
    void* block = malloc(size);
    REQUIRE(block != nullptr);
    return static_cast<char*>(hidden(block));
}

inline char* allocate_filled(Bytes size, char value = 1) {
    return static_cast<char*>(memset(allocate(size), value, size));
}

inline char* zeroed(Bytes size) {
    void* block = calloc(1, size);
    REQUIRE(block != nullptr);
    return static_cast<char*>(hidden(block));
}

inline char* resize(char* block, Bytes size) {
    block = static_cast<char*>(realloc(block, size));
    REQUIRE(block != nullptr);
    return block;
}

inline void touch(char* block, Bytes size, Bytes stride) {
    for (Bytes offset = 0; offset < size; offset += stride) block[offset] = 1;
}

// Resident blocks, which add up to `total`.
inline std::vector<char*> allocate_many(Bytes total, Bytes size) {
    std::vector<char*> blocks(total / size);
    for (char*& block : blocks) block = allocate_filled(size);
    return blocks;
}

// Frees the list's own memory too.
inline void free_all(std::vector<char*>& blocks) {
    for (char* block : blocks) free(block);
    std::vector<char*>().swap(blocks);
}

inline bool all_bytes_are(char value, const void* block, Bytes size) {
    const char* bytes = static_cast<const char*>(block);
    return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

// The pages that lie wholly inside a block.
inline Range inner_pages(const void* block, Bytes size) {
    const Range range = Range::at(block, size);
    const Bytes page = pinmalloc::page_size();
    return {pinmalloc::align_up(range.begin, page), pinmalloc::align_down(range.end, page)};
}

// Makes the heap release something, however often it is called.
inline void force_a_release() {
    free(allocate_filled(1_MiB));
    malloc_trim(0);
}

// A big temporary that keeps coming back, so that the heap retains it.
inline void earn_a_loan(Bytes size) {
    for (int round = 0; round < 4; ++round) free(allocate_filled(size));
}

inline void stop_all_releases() {
    REQUIRE(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_MMAP_MAX, 0) == 1);
}

// Allocates, checks and frees one block of each typical size.
inline void use_the_heap() {
    for (const Bytes size : typical_sizes) {
        char* block = allocate(size);
        block[0] = block[size - 1] = 1;
        REQUIRE(malloc_usable_size(block) >= size);
        free(block);
    }
}

}  // namespace test
