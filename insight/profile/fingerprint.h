// Tells one build of a program or library from another, in memory and in its file alike.
#pragma once

#include <elf.h>

#include <cstdint>
#include <cstring>

#include "base/units.h"

namespace pinmalloc::profile {

// The start of an object holds its program headers and its build id.
inline constexpr Bytes fingerprinted_bytes = 1_KiB;

// Leaves out the ELF header, which strip changes.
inline std::uint64_t fingerprint_of(const char* start) {
    std::uint64_t sum = 0;
    for (Bytes at = sizeof(Elf64_Ehdr); at < fingerprinted_bytes; at += sizeof sum) {
        std::uint64_t word = 0;
        memcpy(&word, start + at, sizeof word);
        sum = sum * 1099511628211 + word;
    }
    return sum >> 1;  // It is written where pprof expects an inode's number.
}

}  // namespace pinmalloc::profile
