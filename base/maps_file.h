#pragma once

#include <fcntl.h>

#include <array>
#include <span>
#include <string_view>

#include "base/maps_line.h"
#include "base/raw_syscall.h"

namespace pinmalloc {

// Calls `visit(const Mapping&)` in order of address. Returns false if the list could not be read to
// its end. Uses neither the heap nor errno, and is no cancellation point. Each line is cut off to
// fit into `line`. The list ends for us with the first mapping that reaches `until`.
template <typename Visit>
bool for_each_mapping(std::span<char> line, Visit visit, Address until = UINTPTR_MAX) {
    // "self" is empty once the main thread has exited.
    long file = kernel(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0) file = kernel(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;

    std::array<char, 1024> chunk;
    std::size_t length = 0;
    bool understood = true;
    long count = 0;
    while ((count = kernel(SYS_read, file, chunk.data(), chunk.size())) > 0 || count == -EINTR) {
        for (long i = 0; i < count; ++i) {
            if (chunk[i] != '\n') {
                if (length < line.size()) line[length++] = chunk[i];
                continue;
            }
            const std::optional<Mapping> mapping = parse_maps_line({line.data(), length});
            if (mapping) visit(*mapping);
            understood &= mapping.has_value();
            length = 0;
            if (mapping && mapping->range.end >= until) return kernel(SYS_close, file), understood;
        }
    }
    kernel(SYS_close, file);
    return count == 0 && understood;
}

// For a caller that needs no paths.
template <typename Visit>
bool for_each_mapping(Visit visit, Address until = UINTPTR_MAX) {
    std::array<char, 128> line;
    return for_each_mapping(line, visit, until);
}

}  // namespace pinmalloc
