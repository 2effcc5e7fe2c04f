// What the profile knows of each call stack, and of each sampled block.
#pragma once

#include "insight/profile/unwinder.h"

namespace pinmalloc::profile {

// An estimate: each sample stands for the allocations around it too.
struct Amount {
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;
};

struct Site {
    Links<Site> links;
    Site* next_in_bucket = nullptr;
    Amount live;
    Amount at_peak;  // Read it through Sites::at_peak().
    std::uint64_t peaks_seen = 0;
    Bytes released = 0;
    std::uint64_t registrations_lost = 0;
    Stack stack;
};

// Its user supplies the lock.
class Sites {
  public:
    // Null if memory has run out. It may be recycled by a later call, unless it has a figure by
    // then. Once there are many sites, a new one has only the innermost frames of its stack.
    Site* find(const Stack& stack);
    // How often that has happened.
    std::uint64_t shortened() const { return shortened_; }

    void add_sample(const void* block, Site& site, Amount amount);
    // Returns what the block stood for, which is nothing unless it was a sample.
    Amount remove_sample(const void* block);
    // Needs no lock, and rules out nearly all other blocks.
    bool may_be_sample(const void* block) const {
        return samples_by_page_[page_index(block)].load(std::memory_order_relaxed) != 0;
    }

    // A new peak would have to copy every site. Each does that itself, before its next change.
    Amount at_peak(const Site& site) const {
        return site.peaks_seen == peaks_ ? site.at_peak : site.live;
    }
    bool has_figures(const Site& site) const {
        return site.live.bytes != 0 || at_peak(site).bytes != 0 || site.released != 0 ||
               site.registrations_lost != 0;
    }

    const List<Site>& all() const { return all_; }

  private:
    struct Sample {
        Links<Sample> links;
        Sample* next_in_bucket = nullptr;
        const void* block = nullptr;
        Site* site = nullptr;
        Amount amount;
    };

    static constexpr std::size_t bucket_count = 8192;
    static constexpr std::size_t page_count = 1 << 18;

    static std::size_t page_index(const void* block) {
        return address_of(block) / 16_KiB % page_count;
    }
    using Frames = std::span<const Address>;

    Site*& bucket_of(Frames frames);
    Site* look_up(Frames frames);
    Site* add(Frames frames);
    Sample*& bucket_of(const void* block);
    void change(Site& site, Amount more);
    void recycle_idle_sites();

    Pool<Site> site_pool_;
    Pool<Sample> sample_pool_;
    List<Site> all_;
    std::size_t count_ = 0;
    std::size_t misses_until_recycling_ = 0;
    std::uint64_t shortened_ = 0;
    std::int64_t live_bytes_ = 0;
    std::int64_t peak_bytes_ = 0;
    std::uint64_t peaks_ = 0;
    std::array<Site*, bucket_count> sites_{};
    std::array<Sample*, bucket_count> samples_{};
    std::array<std::atomic<std::uint32_t>, page_count> samples_by_page_{};
};

}  // namespace pinmalloc::profile
