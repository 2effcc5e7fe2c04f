// FreeSpans and PageHeap against simple models. Neither touches the memory that it describes.
#include <deque>
#include <set>
#include <utility>
#include <vector>

#include "malloc/pages/page_heap.h"
#include "tests/support/choices.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

using State = Span::State;

constinit PageMap map;

// Knows the state of each page, and which spans are out.
class Model {
  public:
    Model(Address base, unsigned seed) : all_(Range::at(base, 64_MiB)), choices_(seed) {
        REQUIRE(map.add_mapping(all_));
    }

    void act() {
        REQUIRE(heap_.prepare());
        const std::size_t action = choices_.below(16);
        if (action == 0) {
            add_pages();
        } else if (action == 1) {
            release();
        } else if (action < 9 || out_.empty()) {
            take();
        } else {
            std::swap(out_.back(), out_[choices_.below(out_.size())]);
            action < 14 ? put() : resize();
        }
        heap_.check();
        REQUIRE(heap_.total(State::retained) == count(all_, State::retained));
        REQUIRE(heap_.total(State::clean) == count(all_, State::clean));
    }

    // Whatever has happened, all pages join again.
    void expect_one_span_in_the_end() {
        while (!out_.empty()) put();
        while (heap_.total(State::retained)) release();
        add_pages(all_);
        REQUIRE(heap_.pool(State::clean).longest()->range() == all_);
    }

  private:
    Pages some_pages(unsigned bits) {
        return Pages::to_hold(choices_.magnitude(bits) * Pages::size);
    }
    State& state(Address page) { return states_[Pages::in(page - all_.begin).count]; }
    void set(Range range, State to) {
        for_each_page(range, [&](Address page) { state(page) = to; });
    }
    Pages count(Range range, State wanted) {
        const State* first = states_.data() + Pages::in(range.begin - all_.begin).count;
        return {static_cast<std::size_t>(
            std::count(first, first + Pages::in(range.size()).count, wanted))};
    }

    Pages longest_span() {
        Pages longest;
        Pages run;
        State previous = State::unused;
        for (const State now : states_) {
            run = (std::exchange(previous, now) == now ? run : Pages{}) + Pages{1};
            if (now == State::retained || now == State::clean) longest = std::max(longest, run);
        }
        return longest;
    }

    void add_pages() {
        const Address begin = all_.begin + align_down(choices_.below(all_.size()), Pages::grain());
        add_pages(Range::at(begin, some_pages(11).bytes()).intersection(all_));
    }

    void add_pages(Range range) {
        for (Address at = range.begin; at < range.end; at += Pages::size) {
            Range gap{at, at};
            while (gap.end < range.end && state(gap.end) == State::unused) gap.end += Pages::size;
            if (gap.empty()) continue;
            REQUIRE(heap_.prepare());
            heap_.add_clean(gap);
            set(gap, State::clean);
        }
    }

    void hand_out(const PageHeap::Taken& taken, Range range) {
        REQUIRE(all_.contains(range) && taken.fresh == count(range, State::clean));
        REQUIRE(taken.dirty.empty() || range.contains(taken.dirty));
        const Pages dirty = taken.dirty.empty() ? Pages{} : count(taken.dirty, State::retained);
        REQUIRE(taken.fresh + dirty == Pages::in(range.size()));
        REQUIRE(map.span(taken.span->begin) == taken.span && taken.span->state == State::large);
        set(range, State::large);
    }

    void take() {
        const Pages pages = some_pages(choices_.one_in(32) ? 32 : 9);
        const Bytes alignment = Pages::size << (choices_.one_in(8) ? choices_.below(9) : 0);
        PageHeap::Taken taken = heap_.take(State::retained, pages, alignment);
        if (taken.span == nullptr) taken = heap_.take_run(State::retained, pages, alignment);
        if (taken.span == nullptr) taken = heap_.take(State::clean, pages, alignment);
        if (taken.span == nullptr) {
            // The search may overlook a span that is less than an eighth longer than needed.
            const Pages needed = pages + Pages::in(alignment);
            return REQUIRE(longest_span() < needed + needed / 8);
        }
        REQUIRE(taken.span->pages() == pages && taken.span->begin % alignment == 0);
        hand_out(taken, taken.span->range());
        out_.push_back(taken.span);
    }

    void put() {
        set(out_.back()->range(), State::retained);
        heap_.put(out_.back(), State::retained);
        out_.pop_back();
    }

    void resize() {
        Span* span = out_.back();
        const Range before = span->range();
        const Pages change = some_pages(7);
        if (change < span->pages() && choices_.one_in(2)) {
            out_.push_back(heap_.split(span, before.begin + change.bytes()));
            return REQUIRE(out_.back()->range() == (Range{span->end, before.end}));
        }
        const Range extra = Range::at(before.end, change.bytes());
        const bool fits = heap_.free_until(span) >= extra.end;
        const PageHeap::Taken taken = heap_.extend(span, change);
        REQUIRE(taken.span == (fits ? span : nullptr));
        REQUIRE(span->range() == (fits ? before.hull(extra) : before));
        if (fits) hand_out(taken, extra);
    }

    void release() {
        REQUIRE(heap_.prepare());
        Span* span = heap_.pool(State::retained).longest();
        if (span == nullptr) return REQUIRE(!count(all_, State::retained));
        const Range end = span->range().intersection(
            {span->end - std::min(some_pages(9), span->pages()).bytes(), span->end});
        span = heap_.take_at(span, end).span;
        REQUIRE(span->range() == end && count(end, State::retained) == span->pages());
        set(span->range(), State::clean);
        if (!choices_.one_in(8)) return heap_.put(span, State::clean);

        REQUIRE(heap_.prepare());
        heap_.widen(span, heap_.with_clean_neighbours(span));
        REQUIRE(count(span->range(), State::clean) == span->pages());
        set(span->range(), State::unused);
        heap_.forget(span);
    }

    const Range all_;
    test::Choices choices_;
    PageHeap heap_{map};
    std::vector<State> states_ = std::vector(Pages::in(all_.size()).count, State::unused);
    std::vector<Span*> out_;
};

}  // namespace

// Low, where a request can be longer than the address; across two leaves of the map; and high.
TEST_WITH(the_page_heap_agrees_with_a_model_of_its_pages, 6, 60) {
    const std::array<Address, 3> bases{16_MiB, 8_GiB - 32_MiB, (Address{1} << 47) - 1_GiB};
    Model model(bases[round % bases.size()], round);
    for (int step = 0; step < 4000; ++step) model.act();
    model.expect_one_span_in_the_end();
}

TEST_WITH(free_spans_agree_with_a_sorted_set, 3, 60) {
    test::Choices choices(round);
    // The longest is a largest request, with the slack of a largest alignment.
    const auto some_pages = [&] { return Pages{choices.magnitude(choices.one_in(4) ? 33 : 8)}; };
    FreeSpans spans;
    std::deque<Span> storage;
    std::multiset<Pages> model;
    Pages total;
    for (int step = 0; step < 20'000; ++step) {
        const Pages pages = some_pages();
        if (choices.below(400) > model.size()) {
            storage.emplace_back().end = pages.bytes();
            spans.insert(&storage.back());
            model.insert(pages);
            total += pages;
        } else if (Span* span = spans.best_fit(pages)) {
            // Exact among short spans. Else it is from the best list, or the next filled one.
            const auto best = model.lower_bound(pages);
            const auto sure = model.lower_bound(pages + pages / 8);
            REQUIRE(span->pages() >= pages && (best->count >= 64 || span->pages() == *best));
            REQUIRE(sure == model.end() || span->pages() <= *sure + *sure / 8);
            spans.remove(span);
            model.erase(model.find(span->pages()));
            total -= span->pages();
        } else {
            REQUIRE(model.lower_bound(pages + pages / 8) == model.end());
        }
        REQUIRE(spans.total() == total && (spans.longest() == nullptr) == model.empty());
        if (model.empty()) continue;
        REQUIRE(spans.longest()->pages() * 9 / 8 >= *model.rbegin());
    }
}
