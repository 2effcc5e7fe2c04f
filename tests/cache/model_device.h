// A device that pins nothing, but knows which pages each registration was made of. It lets a test
// stop time inside a call, which a real one cannot.
#pragma once

#include <pinmalloc/cache.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "base/guards.h"
#include "dispatch/dispatcher.h"
#include "tests/cache/holds.h"

namespace test {

// Addresses whose pages have version numbers.
class ModelMemory {
  public:
    static constexpr size_t page_count = 256;
    using Versions = std::array<unsigned, page_count>;

    pinmalloc::Range pages(size_t first, size_t count = 1) const {
        return pinmalloc::Range::at(base_ + first * page_, count * page_);
    }

    Versions versions() const {
        Versions copy{};
        std::copy(versions_.begin(), versions_.end(), copy.begin());
        return copy;
    }

    void replace_pages(pinmalloc::Range range) {
        for (size_t i = index(range.begin); i <= index(range.end - 1); ++i) ++versions_[i];
    }

    void release(pinmalloc::Range range) {
        const pinmalloc::Report report(range);
        replace_pages(range);
    }

    bool is_older(const Versions& a, const Versions& b, pinmalloc::Range range) const {
        for (size_t i = index(range.begin); i <= index(range.end - 1); ++i) {
            if (a[i] < b[i]) return true;
        }
        return false;
    }

  private:
    size_t index(pinmalloc::Address address) const { return (address - base_) / page_; }

    const pinmalloc::Bytes page_ = pinmalloc::page_size();
    const pinmalloc::Address base_ = pinmalloc::address_of(
        mmap(nullptr, (page_count * page_), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::array<std::atomic<unsigned>, page_count> versions_{};
};

class ModelDevice : pinmalloc::Immovable {
  public:
    struct Pin {
        pinmalloc::Range range;
        unsigned access;
        ModelMemory::Versions versions;
    };

    explicit ModelDevice(const ModelMemory& memory, pinmalloc_cache_limits limits = {},
                         unsigned flags = 0, size_t max_length = 0)
        : memory_(memory) {
        const pinmalloc_backend backend{on_register, on_deregister, this, max_length, flags};
        // The default would depend on who runs the test.
        if (limits.max_bytes == 0) limits.max_bytes = SIZE_MAX;
        cache = pinmalloc_cache_create(&backend, &limits);
        REQUIRE(cache != nullptr);
    }

    // Every test ends by showing that nothing has leaked.
    ~ModelDevice() {
        registering = deregistering = nullptr;
        REQUIRE(pinmalloc_cache_destroy(cache) == 0);
        REQUIRE(pins_.empty());
    }

    std::map<int, Pin> pins() const {
        const std::lock_guard lock(mutex_);
        return pins_;
    }
    bool holds(const pinmalloc_registration& registration) const {
        const std::lock_guard lock(mutex_);
        return pins_.contains(registration.key.index);
    }
    Pin pin_of(const pinmalloc_registration& registration) const {
        const std::lock_guard lock(mutex_);
        REQUIRE(pins_.contains(registration.key.index));
        return pins_.at(registration.key.index);
    }
    bool is_stale(const pinmalloc_registration& registration) const {
        const Pin pin = pin_of(registration);
        return memory_.is_older(pin.versions, memory_.versions(), pin.range);
    }

    pinmalloc_cache* cache;
    // These run inside the calls, while the pages are pinned, and return 0 or an errno value.
    std::function<int(pinmalloc::Range)> registering;
    std::function<int(pinmalloc::Range)> deregistering;

  private:
    static int on_register(void* context, void* address, size_t length, unsigned access,
                           pinmalloc_key* key) {
        auto& self = *static_cast<ModelDevice*>(context);
        const Pin pin{pinmalloc::Range::at(address, length), access, self.memory_.versions()};
        if (const int error = self.registering ? self.registering(pin.range) : 0) return error;
        const std::lock_guard lock(self.mutex_);
        key->index = ++self.newest_key_;
        self.pins_.emplace(key->index, pin);
        return 0;
    }

    static int on_deregister(void* context, void* address, size_t length, pinmalloc_key key) {
        auto& self = *static_cast<ModelDevice*>(context);
        const auto range = pinmalloc::Range::at(address, length);
        if (const int error = self.deregistering ? self.deregistering(range) : 0) return error;
        const std::lock_guard lock(self.mutex_);
        REQUIRE(self.pins_.contains(key.index) && self.pins_.at(key.index).range == range);
        self.pins_.erase(key.index);
        return 0;
    }

    const ModelMemory& memory_;
    mutable std::mutex mutex_;
    std::map<int, Pin> pins_;
    int newest_key_ = 0;
};

}  // namespace test
