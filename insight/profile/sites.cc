#include "insight/profile/sites.h"

#include <utility>

#include "base/assert.h"

namespace pinmalloc::profile {
namespace {

constexpr std::uint64_t mix(std::uint64_t hash, Address word) {
    return (hash + word) * 0x9e3779b97f4a7c15;
}

}  // namespace

Site*& Sites::bucket_of(const Stack& stack) {
    std::uint64_t hash = 0;
    for (const Address frame : stack.frames()) hash = mix(hash, frame);
    return sites_[(hash >> 32) % bucket_count];
}

Sites::Sample*& Sites::bucket_of(const void* block) {
    return samples_[(mix(0, address_of(block)) >> 32) % bucket_count];
}

Site* Sites::find(const Stack& stack) {
    Site*& bucket = bucket_of(stack);
    for (Site* site = bucket; site != nullptr; site = site->next_in_bucket) {
        if (std::ranges::equal(site->stack.frames(), stack.frames())) return site;
    }
    if (count_ > 2 * count_after_recycling_ + 1024) recycle_idle_sites();
    Site* site = site_pool_.take();
    if (site == nullptr) return nullptr;
    *site = {};
    site->stack = stack;
    site->next_in_bucket = std::exchange(bucket, site);
    all_.push_back(site);
    ++count_;
    return site;
}

// A recursive program has no end of different stacks.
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
    count_after_recycling_ = count_;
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
