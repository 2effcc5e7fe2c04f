// While the process grows, a heap that needs a slab first looks for a sparse one that lies unused:
// another heap's of the same size class, or anybody's of another class, which it reformats.
#include <utility>

#include "malloc/small/records.h"
#include "malloc/small/slab_heap.h"

namespace pinmalloc::heap {
namespace {

// How much the process must have grown while a slab lay unused. Frees into a reformatted slab miss
// the fast path, so that needs more proof.
constexpr Pages age_for_another_heap = Pages::in(256_KiB);
constexpr Pages age_for_another_class = Pages::in(1_MiB);

// Bounds on the work for one slab.
constexpr unsigned donors_per_search = 8;
constexpr unsigned reformats_to_try = 4;

Pages age(const Slab& slab) { return {growth_stamp() - slab.stamp}; }

}  // namespace

// The search goes on from slab to slab, until it has tried every heap in vain since the last
// growth.
Slab* SlabHeap::reuse_slab(SizeClass size_class) {
    const unsigned heaps = group_->count.load(std::memory_order_relaxed);
    if (const std::uint32_t now = growth_stamp(); std::exchange(searched_at_, now) != now)
        donors_to_try_ = heaps;
    if (donors_to_try_ == 0) return nullptr;

    Slab* found = last_donor_ != nullptr ? take_slab_from(*last_donor_, size_class) : nullptr;
    if (found == nullptr) found = take_slab_from(*this, size_class);
    for (unsigned left = std::min(donors_to_try_, donors_per_search); left != 0 && found == nullptr;
         --left) {
        SlabHeap& donor = next_donor_ != nullptr ? *next_donor_ : *group_->newest;
        next_donor_ = donor.next_;
        --donors_to_try_;
        if (&donor != this && &donor != last_donor_) found = take_slab_from(donor, size_class);
        if (found != nullptr) last_donor_ = &donor;
    }
    if (found != nullptr) donors_to_try_ = heaps;
    return found;
}

// This heap's lock is held, so it must not wait for the donor's.
Slab* SlabHeap::take_slab_from(SlabHeap& donor, SizeClass size_class) {
    const bool is_other = &donor != this;
    const auto& on_offer = donor.threads == 0 ? donor.sparse_slabs_ : donor.spare_slabs_;
    if (on_offer == 0 || (is_other && !donor.lock.try_lock())) return nullptr;
    Slab* slab = is_other ? donor.give_up_slab(size_class) : nullptr;
    if (slab == nullptr) slab = donor.give_up_reformatted_slab(size_class);
    if (slab != nullptr) adopt(slab);
    if (is_other) donor.lock.unlock();
    return slab;
}

Slab* SlabHeap::give_up_slab(SizeClass size_class) {
    const Class& lists = classes_[size_class];
    Slab* oldest = lists.sparse.back();
    if (oldest == nullptr) return nullptr;
    if (threads != 0 && (lists.sparse_count == 1 || age(*oldest) < age_for_another_heap))
        return nullptr;
    disown(oldest);
    return oldest;
}

Slab* SlabHeap::give_up_reformatted_slab(SizeClass size_class) {
    std::uint64_t classes = fragmented_;
    if (size_class < 64) classes &= ~Bitmap::bit(size_class);
    for (unsigned tries = 0; classes != 0 && tries < reformats_to_try;) {
        // The classes take turns, so that one whose slabs never suit cannot hide the others.
        const unsigned first = next_fragmented_ + 1;
        next_fragmented_ = (first + std::countr_zero(std::rotr(classes, int(first)))) % 64;
        Slab* slab = classes_[next_fragmented_].sparse.back();
        const Range span = span_of(*slab)->range();
        if (span.size() > Survivors::reach || age(*slab) < age_for_another_class) {
            classes &= ~Bitmap::bit(next_fragmented_);
            continue;
        }

        ++tries;
        Survivors* record = slab->survivors();
        if (record == nullptr) {
            record = shared_records<Survivors>.take();
            if (record == nullptr) break;
            record->reset(span.begin);
        }
        disown(slab);
        if (slab->try_reformat(span, size_class, *record)) return slab;
        if (slab->survivors() == nullptr) shared_records<Survivors>.give_back(record);
        count(*slab, 1);
        relist(slab, Slab::Fill::sparse);
    }
    return nullptr;
}

}  // namespace pinmalloc::heap
