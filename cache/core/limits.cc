#include "cache/core/limits.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "runtime/private_table.h"

namespace pinmalloc::cache {

Bytes pinned_by_process() {
    const int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    std::array<char, 4096> text{};
    const bool got_text = read(file, text.data(), text.size() - 1) > 0;
    close(file);
    constexpr const char* label = "\nVmPin:";
    const char* line = got_text ? strstr(text.data(), label) : nullptr;
    return line != nullptr ? strtoul(line + strlen(label), nullptr, 10) * 1_KiB : 0;
}

Load shared_budget() {
    // Queues and rings are pinned too, and nothing is evicted for them.
    const Bytes lockable = lockable_bytes();
    return {std::min(lockable - lockable / 4, libpinmalloc.settings().cache_max_bytes),
            libpinmalloc.settings().cache_max_count};
}

}  // namespace pinmalloc::cache
