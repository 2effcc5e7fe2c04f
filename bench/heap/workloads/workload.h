// What the synthetic workloads share: their registry, seeded randomness and checked blocks.
#pragma once

#include <err.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

namespace bench {

constexpr size_t KiB = 1024;
constexpr size_t MiB = 1024 * KiB;

// Defining one at namespace scope makes it known to main(). A timed workload returns a checksum
// that must not depend on the allocator; a probe returns its figure.
struct Workload {
    using Function = uint64_t();
    Workload(const char* title, const char* summary, Function* function) noexcept;

    const char* name;
    const char* description;
    Function* run;
    const Workload* next;
};

// A number of repeats, times the scale given on the command line.
size_t scaled(size_t repeats);

[[noreturn]] inline void fail(const char* cause) {
    warnx("%s", cause);
    _Exit(1);
}

inline void require(bool condition, const char* cause) {
    if (!condition) [[unlikely]] {
        fail(cause);
    }
}

// A linear congruential generator: cheap enough to leave the time to the allocator.
class Random {
  public:
    explicit Random(uint64_t seed) : state_((seed + 1) * 0x9e3779b97f4a7c15) {}

    size_t below(size_t limit) {
        state_ = state_ * 6364136223846793005 + 1442695040888963407;
        return ((state_ >> 32) * limit) >> 32;
    }

    size_t between(size_t low, size_t high) { return low + below(high - low + 1); }

    // Each doubling between two powers of two is equally likely, so small sizes are the commonest.
    size_t size(size_t low, size_t high) {
        const size_t base = low << below(std::countr_zero(high) - std::countr_zero(low));
        return base + below(base);
    }

    // Mostly small objects, some strings and a rare buffer.
    size_t mixed_size() {
        const size_t kind = below(1000);
        if (kind < 900) return size(16, 256);
        return kind < 998 ? size(256, 2 * KiB) : size(2 * KiB, 64 * KiB);
    }

    template <typename Item>
    Item& pick(std::vector<Item>& items) {
        return items[below(items.size())];
    }

    template <typename Item>
    void shuffle(std::vector<Item>& items) {
        for (size_t left = items.size(); left > 1; --left) {
            std::swap(items[left - 1], items[below(left)]);
        }
    }

  private:
    uint64_t state_;
};

// Owns a block of at least 8 bytes. It writes to every page, and checks both ends before the free.
class Block {
  public:
    Block() = default;
    explicit Block(size_t size) : Block(malloc(size), size) {}
    Block(void* memory, size_t size) : bytes_(static_cast<uint8_t*>(memory)), size_(size) {
        write_from(0);
    }
    Block(Block&& other) noexcept { swap(other); }
    Block& operator=(Block&& other) noexcept {
        swap(other);
        other.reset();
        return *this;
    }
    ~Block() { reset(); }

    size_t size() const { return size_; }

    void reset() {
        if (bytes_ == nullptr) return;
        verify();
        free(std::exchange(bytes_, nullptr));
        size_ = 0;
    }

    // Frees first, so that the allocator may hand the same block out again. Returns `size`.
    size_t replace(size_t size) {
        reset();
        *this = Block(size);
        return size;
    }

    void grow(size_t size) {
        bytes_ = static_cast<uint8_t*>(realloc(bytes_, size));
        require(bytes_ != nullptr, "realloc failed");
        if (size_ != 0) verify();
        write_from(std::exchange(size_, size));
    }

  private:
    void swap(Block& other) {
        std::swap(bytes_, other.bytes_);
        std::swap(size_, other.size_);
    }

    uint8_t tag() const { return static_cast<uint8_t>(size_ | 1); }

    // Every cache line of the first KiB, then every page: filling it all would time memset.
    void write_from(size_t offset) {
        require(bytes_ != nullptr, "out of memory");
        uint8_t* const bytes = bytes_;
        const size_t size = size_;
        for (; offset < size; offset += offset < KiB ? 64 : 4 * KiB) bytes[offset] = 1;
        const auto head = static_cast<uint32_t>(size);
        memcpy(bytes, &head, sizeof head);
        bytes[size - 1] = tag();
    }

    void verify() const {
        uint32_t head = 0;
        memcpy(&head, bytes_, sizeof head);
        require(head == size_ && bytes_[size_ - 1] == tag(), "a block was overwritten");
    }

    uint8_t* bytes_ = nullptr;
    size_t size_ = 0;
};

using Blocks = std::vector<Block>;

// Runs `work(index)` on `count` new threads, and adds up what they return.
template <typename Work>
uint64_t on_threads(size_t count, Work work) {
    std::vector<uint64_t> results(count);
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (size_t index = 0; index < count; ++index) {
        threads.emplace_back([&, index] { results[index] = work(index); });
    }
    uint64_t sum = 0;
    for (size_t index = 0; index < count; ++index) {
        threads[index].join();
        sum += results[index];
    }
    return sum;
}

}  // namespace bench
