// How far the job is from running out of memory.
#pragma once

#include <array>
#include <span>

#include "base/kernel_file.h"

namespace pinmalloc::heap {

// What is left under one limit. Cached files count as free, since the kernel drops them.
struct Headroom {
    std::size_t limit = 0;  // The same number in every process that is under it.
    Bytes free = 0;
};

// Knows the machine's memory, that of the NUMA nodes which the process is bound to, the limits of
// its cgroup (v1 or v2) and that one's ancestors, and `ulimit -v` and `-d`.
class MemoryLimits {
  public:
    // Empty if nothing can be read. Tests put their own /proc and /sys under `root`.
    std::span<const Headroom> read(const char* root = "/");
    void forget_mount() { looked_for_mount_ = false; }

  private:
    using Path = std::array<char, 512>;

    void add(std::size_t limit, Bytes free);
    void add_own_limits(const KernelFile& root);
    void add_nodes(const KernelFile& root);
    void add_groups(const KernelFile& root, Bytes machine_size);
    void find_mount(const KernelFile& root, bool version_1);

    std::array<Headroom, 12> found_{};
    std::size_t count_ = 0;
    // Only this is remembered, since a process may be moved and a limit changed at any time.
    bool looked_for_mount_ = false;
    Path mount_point_{};
    Path mounted_group_{};  // A container sees only a part of the hierarchy.
};

}  // namespace pinmalloc::heap
