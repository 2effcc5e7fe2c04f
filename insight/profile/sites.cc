#include "insight/profile/sites.h"

#include <utility>

#include "base/assert.h"

namespace pinmalloc::profile {
namespace {

constexpr std::uint64_t mix(std::uint64_t hash, Address word) {
    return (hash + word) * 0x9e3779b97f4a7c15;
}

// A recursive program has no end of different stacks. A site of so many frames is added only while
// there are fewer sites than this. One further site takes all that is left.
struct Tier {
    std::size_t frames;
    std::size_t most_sites;
};
constexpr std::array<Tier, 3> tiers{{{Stack{}.room.size(), 8192}, {16, 12288}, {4, 16384}}};
constexpr std::array<Address, 1> unknown_stack{1};  // The file has it as 0.

}  // namespace

Site*& Sites::bucket_of(Frames frames) {
    std::uint64_t hash = 0;
    for (const Address frame : frames) hash = mix(hash, frame);
    return sites_[(hash >> 32) % bucket_count];
}

Sites::Sample*& Sites::bucket_of(const void* block) {
    return samples_[(mix(0, address_of(block)) >> 32) % bucket_count];
}

Site* Sites::look_up(Frames frames) {
    Site* site = bucket_of(frames);
    while (site != nullptr && !std::ranges::equal(site->stack.frames(), frames))
        site = site->next_in_bucket;
    return site;
}

Site* Sites::add(Frames frames) {
    Site* site = site_pool_.take();
    if (site == nullptr) return nullptr;
    *site = {};
    site->stack.depth = frames.size();
    std::ranges::copy(frames, site->stack.room.begin());
    site->next_in_bucket = std::exchange(bucket_of(frames), site);
    all_.push_back(site);
    ++count_;
    return site;
}

Site* Sites::find(const Stack& stack) {
    if (Site* site = look_up(stack.frames())) return site;
    if (misses_until_recycling_-- == 0) recycle_idle_sites();
    shortened_ += count_ >= tiers[0].most_sites ? 1 : 0;
    for (const Tier& tier : tiers) {
        const Frames frames = stack.frames().first(std::min(stack.depth, tier.frames));
        if (Site* site = look_up(frames)) return site;
        if (count_ < tier.most_sites) return add(frames);
    }
    Site* rest = look_up(unknown_stack);
    return rest != nullptr ? rest : add(unknown_stack);
}

void Sites::recycle_idle_sites() {
    for (Site*& bucket : sites_) {
        for (Site** link = &bucket; Site* site = *link;) {
            if (has_figures(*site)) {
                link = &site->next_in_bucket;
                continue;
            }
            *link = site->next_in_bucket;
            all_.remove(site);
            site_pool_.give_back(site);
            --count_;
        }
    }
    misses_until_recycling_ = count_ / 4 + 1024;  // These pay for the next walk.
}

void Sites::add_sample(const void* block, Site& site, Amount amount) {
    PINMALLOC_ASSERT(amount.bytes > 0);
    remove_sample(block);  // A malloc hook that calls malloc shows us its block twice.
    Sample* sample = sample_pool_.take();
    if (sample == nullptr) return;
    Sample*& bucket = bucket_of(block);
    *sample = {{}, bucket, block, &site, amount};
    bucket = sample;
    ++samples_by_page_[page_index(block)];
    change(site, amount);
}

Amount Sites::remove_sample(const void* block) {
    Sample** link = &bucket_of(block);
    while (*link != nullptr && (*link)->block != block) link = &(*link)->next_in_bucket;
    Sample* sample = *link;
    if (sample == nullptr) return {};
    *link = sample->next_in_bucket;
    --samples_by_page_[page_index(block)];
    change(*sample->site, {-sample->amount.bytes, -sample->amount.blocks});
    sample_pool_.give_back(sample);
    return sample->amount;
}

void Sites::change(Site& site, Amount more) {
    site.at_peak = at_peak(site);
    site.peaks_seen = peaks_;
    site.live = {site.live.bytes + more.bytes, site.live.blocks + more.blocks};
    PINMALLOC_ASSERT(site.live.bytes >= 0);
    live_bytes_ += more.bytes;
    if (live_bytes_ <= peak_bytes_) return;
    peak_bytes_ = live_bytes_;
    ++peaks_;
}

}  // namespace pinmalloc::profile
