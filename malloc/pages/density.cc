#include "malloc/pages/density.h"

#include <bit>
#include <utility>

#include "base/assert.h"

namespace pinmalloc::heap {
namespace {

using Reading = Sample::Reading;

constexpr auto full_slabs = static_cast<Density::Kind>(Use::full_slab);
constexpr auto first_by_size = static_cast<Density::Kind>(Use::plain);
static_assert(full_slabs == Density::none, "They need no sample.");

// In a smaller heap the last huge page would be most of it.
constexpr Pages least_heap = Pages::in(1_MiB);
// A sample takes some microseconds, which is little beside touching this much.
constexpr Pages between_samples = Pages::in(32_MiB);
constexpr Pages before_first_look = Pages::in(4_MiB);
constexpr Pages before_second_look = Pages::in(1_MiB);
constexpr unsigned least_patience = 4;
constexpr unsigned most_doublings = 12;

}  // namespace

Density::Kind Density::kind_of(Use use, Pages pages) {
    if (use < Use::plain) return static_cast<Kind>(use);
    const std::size_t octave = std::min<std::size_t>(std::bit_width(pages.count / 8), octaves - 1);
    return first_by_size + (use == Use::zeroed ? octaves : 0) + octave;
}

Density::Kind Density::in_question(Kind kind, Pages pages) const {
    const Record& record = kinds_[kind];
    if (record.sample) {
        const bool needs_trust = record.looks == 0 && !record.covers(pages, record.trusted);
        return needs_trust || !record.until_due ? kind : none;
    }
    // An array that doubles is of a new kind each time, and is judged by its predecessor.
    const bool is_new =
        kind > first_by_size && record.verdict == Verdict::unknown && !record.trusted;
    return is_new && kinds_[kind - 1].sample && !kinds_[kind - 1].was_read ? kind - 1 : none;
}

Density::Guess Density::guess(Kind kind, Pages pages, Pages retained, bool is_eager) {
    Record& record = kinds_[kind];
    const Pages least = is_eager ? Pages{} : least_heap;
    proved_ = std::max(proved_, kinds_[full_slabs].peak);
    if (kind == full_slabs) return {true, false, true, record.live >= least ? pages : Pages{}};
    if (record.verdict == Verdict::sparse) return {false, true, false, {}};
    if (!record.live) record.inheritance = retained;
    if (record.covers(pages, record.trusted)) return {true, false, true, pages};
    if (record.verdict == Verdict::doubted)
        return {false, false, record.covers(pages, record.inheritance), {}};
    const Pages stake =
        record.live + pages > least ? first_stake + proved_ / 16 - staked_ : Pages{};
    return {false, false, record.covers(pages, record.inheritance), std::min(pages, stake)};
}

void Density::add_live(Kind kind, Pages pages) {
    Record& record = kinds_[kind];
    record.live += pages;
    record.peak = std::max(record.peak, record.live);
    record.until_due -= pages;
    record.was_read = false;
}

void Density::remove_live(Kind kind, Range range) {
    Record& record = kinds_[kind];
    PINMALLOC_ASSERT(Pages::in(range.size()) <= record.live);
    record.live -= Pages::in(range.size());
    // Pages that nobody has judged are retained, so they are still at stake.
    if (record.verdict != Verdict::unknown) {
        const Pages ended = std::min(record.staked, Pages::in(range.size()));
        record.staked -= ended;
        staked_ -= ended;
    }
    if (record.sample && record.sample.range().overlaps(range)) record.sample.cut_at(range.begin);
}

bool Density::wants_sample(Kind kind) const {
    const Record& record = kinds_[kind];
    const bool has_outgrown_trust =
        !record.is_distrusted() && record.live + record.block > record.trusted;
    return kind != none && !record.sample && (!record.until_due || has_outgrown_trust);
}

void Density::watch(Kind kind, const Sample& sample, Pages block) {
    Record& record = kinds_[kind];
    record.sample = sample;
    record.block = block;
    record.looks = 0;
    record.until_due = before_first_look;
}

bool Density::is_in_doubt(Kind kind) const {
    const Record& record = kinds_[kind];
    return record.sample && record.verdict != Verdict::dense && !record.was_read;
}

void Density::judge(Kind kind, Reading reading, Occasion occasion) {
    Record& record = kinds_[kind];
    record.was_read = true;
    if (reading == Reading::written || reading == Reading::touched) {
        if (!record.sample.came_resident()) record.uses_zeros = reading == Reading::touched;
        return trust(kind, occasion);
    }
    if (reading == Reading::sparse && !record.uses_zeros) record.inheritance = {};
    if (record.uses_zeros && record.sample.came_resident()) {
        record.sample = {};  // It cannot tell. The next one may.
    } else if (occasion == Occasion::own_free) {
        distrust(kind, Verdict::sparse);
    } else if (record.patience != 0 && record.live <= record.trusted) {
        // It has been doubted before, and filled its blocks only once it had them all.
        record.until_due = between_samples;
    } else if (record.looks < least_patience + record.patience) {
        record.until_due = std::max(record.block, before_second_look) * (1U << record.looks++);
    } else {
        // A sparse block that lives on. The next one may inherit too, so that gets four times as
        // long.
        record.patience = std::min<unsigned>(record.patience + 2, most_doublings);
        distrust(kind, Verdict::doubted);
    }
}

template <typename Visit>
void Density::for_each_unknown_neighbour(Kind kind, Visit visit) {
    for (const std::size_t other : {kind - 1U, kind + 1U}) {
        if (std::min<std::size_t>(kind, other) >= first_by_size && other < kinds_.size() &&
            kinds_[other].verdict == Verdict::unknown)
            visit(kinds_[other]);
    }
}

void Density::trust(Kind kind, Occasion occasion) {
    const bool is_freed = occasion == Occasion::own_free;
    Record& record = kinds_[kind];
    // Only a block that proves dense while it lives shows that the kind grows densely.
    const Pages level = is_freed ? record.peak : record.live + std::max(step, record.block);
    record.trusted = std::max(record.trusted, level);
    staked_ -= std::exchange(record.staked, {});
    record.verdict = Verdict::dense;
    record.sample = {};
    record.until_due = between_samples;
    record.sparse_in_a_row = 0;
    Pages dense = kinds_[full_slabs].live;
    for (const Record& each : kinds_) dense += std::min(each.live, each.trusted);
    proved_ = std::max(proved_, dense);
    if (occasion == Occasion::allocation && record.looks == 0) record.patience = 0;
    // One block of the next size up or down is worth the risk.
    for_each_unknown_neighbour(kind, [&](Record& other) {
        other.trusted =
            std::max(other.trusted, &other > &record ? record.block + Pages{1} : record.block / 2);
    });
}

void Density::distrust(Kind kind, Verdict verdict) {
    Record& record = kinds_[kind];
    for_each_unknown_neighbour(kind, [=](Record& other) {
        if (!other.live && !other.trusted) other.verdict = verdict;  // Until its first sample.
    });
    record.verdict = verdict;
    record.sample = {};
    record.trusted = {};
    record.peak = record.live;
    record.until_due = record.block * ((1U << record.sparse_in_a_row) - 1);
    record.sparse_in_a_row = std::min<unsigned>(record.sparse_in_a_row + 1, most_doublings / 2);
}

}  // namespace pinmalloc::heap
