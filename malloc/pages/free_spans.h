#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "base/assert.h"
#include "malloc/pages/span.h"

namespace pinmalloc::heap {

// Free spans by size, with every operation in constant time. Short spans have a list for each size,
// longer ones eight lists for each doubling.
class FreeSpans {
  public:
    Pages total() const { return total_; }
    std::size_t count() const { return count_; }

    void insert(Span* span) {
        const std::size_t list = list_for(span->pages());
        lists_[list].push_front(span);
        filled_[list / 64] |= bit(list);
        total_ += span->pages();
        ++count_;
    }

    void remove(Span* span) {
        const std::size_t list = list_for(span->pages());
        PINMALLOC_ASSERT(span->pages() <= total_ && (filled_[list / 64] & bit(list)) != 0);
        lists_[list].remove(span);
        if (lists_[list].empty()) filled_[list / 64] &= ~bit(list);
        total_ -= span->pages();
        --count_;
    }

    // About the shortest span of at least `pages`, or null.
    Span* best_fit(Pages pages) const {
        if (pages > total_) return nullptr;
        const std::size_t list = list_for(pages);
        if (Span* span = best_in(list, pages)) return span;
        const std::size_t longer = first_filled_from(list + 1);
        return longer < list_count ? best_in(longer, pages) : nullptr;
    }

    // A span that holds `pages` at a multiple of `alignment`, or null. Short ones come first, so
    // that a buffer finds the place of the last one like it.
    Span* best_fit(Pages pages, Bytes alignment) const {
        if (pages > total_ || alignment <= Pages::grain()) return best_fit(pages);
        unsigned tries = 4 * candidates_per_list;
        for (std::size_t list = first_filled_from(list_for(pages)); list < list_count && tries > 0;
             list = first_filled_from(list + 1)) {
            unsigned seen = 0;
            for (Span* span : lists_[list]) {
                if (align_up(span->begin, alignment) + pages.bytes() <= span->end) return span;
                if (--tries == 0 || ++seen == candidates_per_list) break;
            }
        }
        return best_fit(pages + Pages::in(alignment - Pages::grain()));
    }

    // Offers spans to `accept`, about the longest first, and returns the first one that it takes.
    template <typename Accept>
    Span* find_among_longest(unsigned tries, Accept accept) const {
        for (std::size_t word = filled_.size(); word-- > 0;) {
            for (std::uint64_t bits = filled_[word]; bits != 0; bits ^= std::bit_floor(bits)) {
                for (Span* span : lists_[word * 64 + std::bit_width(bits) - 1]) {
                    if (accept(span)) return span;
                    if (--tries == 0) return nullptr;
                }
            }
        }
        return nullptr;
    }

    Span* longest() const {
        return find_among_longest(1, [](Span*) { return true; });
    }

    template <typename Visit>
    void for_each(Visit visit) const {
        find_among_longest(~0U, [&](const Span* span) { return visit(span), false; });
    }

  private:
    static constexpr std::size_t exact_lists = 64;
    static constexpr std::size_t list_count = 320;
    static constexpr unsigned candidates_per_list = 8;

    static std::uint64_t bit(std::size_t list) { return std::uint64_t{1} << (list % 64); }

    static std::size_t list_for(Pages pages) {
        if (pages.count < exact_lists) return pages.count;
        const std::size_t dropped_bits = std::bit_width(pages.count) - 4;
        return exact_lists - 32 + 8 * dropped_bits + (pages.count >> dropped_bits);
    }

    std::size_t first_filled_from(std::size_t list) const {
        std::uint64_t wanted = ~(bit(list) - 1);
        for (std::size_t word = list / 64; word < filled_.size(); ++word, wanted = ~0ULL) {
            if (const auto bits = filled_[word] & wanted) return word * 64 + std::countr_zero(bits);
        }
        return list_count;
    }

    Span* best_in(std::size_t list, Pages pages) const {
        if (list < exact_lists) return lists_[list].front();
        Span* best = nullptr;
        unsigned seen = 0;
        for (Span* span : lists_[list]) {
            if (span->pages() >= pages && (best == nullptr || span->pages() < best->pages())) {
                best = span;
            }
            if (++seen == candidates_per_list) break;
        }
        return best;
    }

    std::array<std::uint64_t, list_count / 64> filled_{};
    Pages total_;
    std::size_t count_ = 0;
    std::array<SpanList, list_count> lists_{};
};

}  // namespace pinmalloc::heap
