// The threads of the soak, and what they share.
#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "tests/soak/buffer.h"
#include "tests/soak/pool.h"

namespace soak {

struct SmallBlock {
    Memory memory;
    Pattern contents;
};

struct World {
    // Any thread may take any buffer, so most are freed far from where they were allocated.
    struct Slot {
        std::mutex mutex;
        Buffer buffer;
    };
    std::array<Slot, 512> slots;

    // One cache is always evicting, and the other keeps nearly all until it is released.
    Device tight{{.max_bytes = 4_MiB, .max_count = 32}};
    Device roomy{{.max_bytes = 256_MiB, .max_count = 2048}};
    Pool pool{roomy};

    std::mutex crowd_mutex;
    std::vector<SmallBlock> crowd;

    std::mutex plugin_mutex;
    const char* plugin = nullptr;
};

// A succession of threads, each of which takes some random steps and exits.
struct Worker {
    explicit Worker(std::uint64_t seed) : dice(seed) {}

    // Returns once `stop` is set.
    void run(World& shared, const std::atomic<bool>& stop);

    Dice dice;
    World* world = nullptr;
    std::atomic<bool> subscribed{false};

    // For the watchdog.
    Count steps{0};
    std::atomic<const char*> doing{"nothing yet"};
};

struct Action {
    const char* name;
    unsigned weight;
    void (*perform)(Worker&);
    Count count{0};
};

std::span<Action> actions();
void unsubscribe(Worker& worker);

inline Count threads_ended;

}  // namespace soak
