// How far the job is from running out of memory.
#pragma once

#include <array>

#include "malloc/system/kernel_file.h"

namespace pinmalloc::heap {

// Under one limit, which other processes share. Cached files count as free: the kernel drops them.
struct Headroom {
    Bytes free = SIZE_MAX;
    Bytes used = 0;
};

// Knows the machine's memory, and the limits of the process's cgroup (v1 or v2) and its ancestors.
class MemoryLimits {
  public:
    // Under the limit that is nearest. Tests put their own /proc and /sys under `root`.
    Headroom read(const char* root = "/");
    void forget_mount() { looked_for_mount_ = false; }

  private:
    using Path = std::array<char, 512>;

    void find_mount(const KernelFile& root, bool version_1);

    // Only this is remembered, since a process may be moved and a limit changed at any time.
    bool looked_for_mount_ = false;
    Path mount_point_{};
    Path mounted_group_{};  // A container sees only a part of the hierarchy.
};

}  // namespace pinmalloc::heap
