// What the heap needs from the folders above it. runtime/process.cc fills it in.
#pragma once

#include <atomic>

#include "malloc/core/allocator.h"

namespace pinmalloc::heap {

struct Host {
    // Adds the layers that are asked for, and sets `started`. The first allocation calls it, which
    // may come long before any constructor, so that the layers see every block.
    void (*start)();
    // A thread that is new to the heap runs on a stack that is no block of the heap.
    void (*watch_own_stack)();
    // Of another allocator's block, or 0. Must cope with any address outside the heap.
    Bytes (*size_of_foreign_block)(const void* address) = [](const void*) { return Bytes{0}; };
    // Whether another library watches libc for releases, and may call back from one.
    bool (*others_listen)() = [] { return false; };

    // These are called only as sampling.h says, and with no lock held.
    void (*observe)() = nullptr;
    void* (*allocate_sampled)(Request request, Caller caller) = nullptr;
    void* (*reallocate_sampled)(void* block, Bytes size, Caller caller) = nullptr;
    void (*before_free)(const void* block) = nullptr;
};
extern const Host host;

inline constinit std::atomic<bool> started{false};

inline void start_once() {
    if (!started.load(std::memory_order_relaxed)) [[unlikely]]
        host.start();
}

}  // namespace pinmalloc::heap
