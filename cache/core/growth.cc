#include "cache/core/growth.h"

#include "cache/core/registry.h"

namespace pinmalloc::cache {
namespace {

// A miss is close to an entry that ends within this distance, or within the entry's own length.
constexpr Bytes close_by = 64_KiB;
// So many close misses pin only what they ask for.
constexpr unsigned exact_misses = 3;
// The next may reach this far to each side, or a quarter of a request, and twice as far after every
// two more; but never further than twice the length of its neighbour.
constexpr Bytes first_reach = 16_KiB;
constexpr unsigned most_doublings = 11;
constexpr unsigned most_close_misses = exact_misses + 2 * most_doublings;

// Entries are joined only into one that is this many times the length of the longest of them. So
// the times that a byte is registered grow only with the logarithm of the heap's size.
constexpr Bytes least_gain = 3;
constexpr unsigned most_joined = 64;
// The release of any page costs the whole registration, and a miss waits while it is made.
constexpr Bytes longest_grown = 256_MiB;

// A hold pins all of its registration, and a later acquire may miss what it pins in vain. So the
// load grows over the heap only up to this part of a limit; and where that leaves less than ample
// room, not beside an entry that is held.
constexpr Bytes parts_of_limit = 4;
constexpr Bytes ample_room = 256_MiB;

// Outside the heap, each miss earns the right to register this many times its own size again. That
// lets overlapping requests converge on one registration, yet keeps a sliding window linear in
// cost.
constexpr Bytes overlap_allowance = 8;

Range widened(Range pages, Bytes reach) {
    reach = align_down(reach, page_size());
    return {pages.begin - std::min(reach, pages.begin), Range::at(pages.end, reach).end};
}

Bytes distance(Range one, Range other) {
    const Bytes together = one.size() + other.size();
    return std::max(one.hull(other).size(), together) - together;
}

// The nearest cached entries with these rights that reach out of a range, at each of its ends.
// Either may be null.
std::array<Entry*, 2> neighbours(const Cache& cache, unsigned access, Range range) {
    const auto if_alike = [&](Entry* entry) {
        return entry != nullptr && entry->access() == access ? entry : nullptr;
    };
    const auto [last, next] = cache.contents.cached.around(access, {range.end, 0});
    const bool last_reaches_out = if_alike(last) != nullptr && last->range().end > range.end;
    return {if_alike(cache.contents.cached.around(access, {range.begin, 0}).first),
            last_reaches_out ? last : if_alike(next)};
}

bool touches(const Entry* entry, Range range) {
    return entry != nullptr && distance(entry->range(), range) == 0;
}

// Takes in the run of entries that touch `range`, the shorter neighbour first, as far as that gains
// enough.
Range joined(const Cache& cache, unsigned access, Range range, Bytes most) {
    Range best = range;
    Bytes longest = 0;
    for (unsigned count = 0; count < most_joined; ++count) {
        Range next;
        for (const Entry* entry : neighbours(cache, access, range)) {
            if (touches(entry, range) && (next.empty() || entry->range().size() < next.size()))
                next = entry->range();
        }
        range = range.hull(next);
        if (next.empty() || range.size() > most) break;
        longest = std::max(longest, next.size());
        if (range.size() >= least_gain * longest) best = range;
    }
    return best;
}

}  // namespace

// Without the lock the neighbours may be wrong, which costs only a worse guess.
Growth::Growth(const Cache& cache, const Request& request)
    : pages_(request.pages()), access_(request.access), longest_request_(pages_.size()) {
    if (cache.born_in != generation) return;
    const auto [before, after] = neighbours(cache, access_, pages_);
    Bytes longest = 0;
    for (const Entry* entry : {before, after}) {
        const Range range = entry != nullptr ? entry->range() : Range{};
        if (range.empty() || distance(range, pages_) > std::max(close_by, range.size())) continue;
        const Trail& trail = entry->trail;
        close_misses_ = std::clamp(trail.close_misses + 1, close_misses_, most_close_misses);
        longest_request_ = std::max(longest_request_, trail.longest_request / 16 * 15);
        longest = std::max(longest, range.size());
    }
    const Bytes room = cache.contents.last_room;
    if (close_misses_ < exact_misses || room <= pages_.size()) return;
    // After ibv_fork_init, a forked child would lack the blocks that it has grown over.
    if (libpinmalloc.hides_pages_from_children()) return;
    const unsigned doublings = (close_misses_ - exact_misses) / 2;
    const Bytes reach = std::max(first_reach, longest_request_ / 4) << doublings;
    Range window =
        widened(pages_, std::min({reach, 2 * longest, room, first_reach << most_doublings}));
    if (before != nullptr)
        window.begin = std::clamp(before->range().end, window.begin, pages_.begin);
    if (after != nullptr) window.end = std::clamp(after->range().begin, pages_.end, window.end);
    pinnable_ = libpinmalloc.pinnable_around(pages_, window);
}

Range Growth::choose(Cache& cache, Limit own, Limit budget) const {
    const auto room_in = [&](Bytes parts) {
        const auto left = [=](Limit each) {
            return std::max(each.most / parts, each.load) - each.load;
        };
        return std::min(left(own), left(budget));
    };
    const auto is_held = [](Entry* entry) { return entry != nullptr && looks_held(*entry); };
    const Bytes longest = cache.device.backend.max_length;
    Bytes room = room_in(parts_of_limit);
    if (room < ample_room && std::ranges::any_of(neighbours(cache, access_, pages_), is_held))
        room = 0;
    room = std::min({room, longest, longest_grown});
    cache.contents.last_room = room;
    return pinnable_.empty() || room <= pages_.size()
               ? over_overlaps(cache, std::min(room_in(1), longest))
               : over_heap(cache, room);
}

Range Growth::over_heap(const Cache& cache, Bytes most) const {
    // It overlaps each neighbour by the length of a request, or the next buffer to lie across their
    // border would miss.
    const auto [before, after] = neighbours(cache, access_, pinnable_);
    Range range = pinnable_;
    for (const Entry* entry : {before, after}) {
        if (!touches(entry, pinnable_)) continue;
        const Address border = entry == before ? entry->range().end : entry->range().begin;
        range =
            range.hull(widened({border, border}, longest_request_).intersection(entry->range()));
    }
    range = range.intersection(widened(pages_, (most - pages_.size()) / 2));
    return joined(cache, access_, range, most);
}

Range Growth::over_overlaps(Cache& cache, Bytes most) const {
    Bytes& credit = cache.contents.growth_credit;
    credit += overlap_allowance * pages_.size();
    Range range = pages_;
    for (const Entry* entry : neighbours(cache, access_, pages_)) {
        if (entry == nullptr || !entry->range().overlaps(pages_)) continue;
        const Range hull = range.hull(entry->range());
        if (hull.size() - range.size() > credit || hull.size() > most) continue;
        credit -= hull.size() - range.size();
        range = hull;
    }
    return range;
}

}  // namespace pinmalloc::cache
