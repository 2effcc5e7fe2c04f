// The ground truth: the kernel moves bytes through the pages that a cached registration pins.
#pragma once

#include <liburing.h>
#include <pinmalloc/pool.h>

#include <array>
#include <mutex>

#include "base/guards.h"
#include "tests/soak/pattern.h"

namespace soak {

// A ring with its cache, for any number of threads.
class Device : pinmalloc::Immovable {
  public:
    static inline Count transfers, transferred_bytes, refusals;

    // Null if the kernel has all that a device needs.
    static const char* why_unavailable();

    explicit Device(pinmalloc_cache_limits limits);
    ~Device();

    // Sends fresh bytes from a random part of `memory`, then receives `contents` back into it, and
    // compares every byte of both. `what` names the memory if they differ.
    void round_trip(Memory memory, Pattern contents, const char* what, Dice& dice);
    // The same for a block of a pool on this device, with the pool's key.
    void round_trip(const pinmalloc_pool* pool, Memory block, Pattern contents, Dice& dice);

    pinmalloc_cache* cache() const { return cache_; }

    // What the kernel lists in the ring's table. VmPin will not do: it may leave out root's pins.
    Bytes pinned_bytes() const;

    std::size_t counter(pinmalloc_cache_counter_id id) const {
        return pinmalloc_cache_counter(cache_, id);
    }

  private:
    void round_trip(Memory part, int slot, Pattern contents, const char* what, Dice& dice);
    bool sends(Memory memory, int slot, Pattern expected);
    void receive(Memory memory, int slot, Pattern contents);
    void submit(int operation, int file, Memory memory, int slot);

    pinmalloc_cache* cache_;
    std::mutex mutex_;  // For what follows.
    io_uring ring_{};
    std::array<int, 2> pipe_{};
    std::array<char, 64_KiB> arrived_{};
    Bytes chunk_;  // What the pipe takes without blocking.
};

}  // namespace soak
