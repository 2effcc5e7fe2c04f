// A Heap of the test's own, on real memory, with up to three nodes of two processors each.
#include "malloc/pages/heap.h"

#include <sys/mman.h>

#include <map>
#include <vector>

#include "dispatch/subscribers.h"
#include "tests/malloc/own_heap.h"
#include "tests/support/choices.h"
#include "tests/support/process.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

using test::here;
using test::own_heap;

// Leaves a witness in pages that it is given. A witness must last until a report names its page,
// and be gone once the release is over.
class Model {
  public:
    explicit Model(unsigned seed) : choices_(seed), nodes_(1 + seed % 3) {
        REQUIRE(!subscribe({.before = before_release, .context = this}));
    }

    void act() {
        if (choices_.one_in(16)) here.processor = choices_.below(std::size_t{2} * nodes_);
        here.node = here.processor / 2;
        test::own_time += std::chrono::milliseconds(choices_.magnitude(8));
        const std::size_t action = choices_.below(64);
        if (action < 60 && live_.size() <= choices_.below(48)) {
            allocate();
        } else if (action < 60) {
            std::swap(live_.back(), live_[choices_.below(live_.size())]);
            action < 36 ? free() : action < 54 ? resize() : mark();
        } else {
            release(action - 60);
        }
        Bytes used = 0;
        for (const Span* span : live_) used += span->range().size();
        const Heap::Usage usage = own_heap.usage();
        REQUIRE(usage.used == used && used + usage.retained <= usage.mapped);
    }

    void expect_nothing_to_stay() {
        while (!live_.empty()) free();
        releasing_ = true;
        own_heap.release_everything();
        REQUIRE(own_heap.usage().mapped == 0 && witnesses_.empty());
    }

  private:
    static Address& word_at(Address page) { return *pointer_to<Address>(page); }

    static void before_release(void* address, size_t length, void* model) {
        auto& self = *static_cast<Model*>(model);
        const Range range = Range::at(address, length);
        REQUIRE(self.releasing_ && range == range.whole_pages());
        for (const Span* span : self.live_) REQUIRE(!span->range().overlaps(range));
        for (auto each = self.witnesses_.lower_bound(range.begin);
             each != self.witnesses_.end() && each->first < range.end;) {
            REQUIRE(word_at(each->first) == each->second);
            each = self.witnesses_.erase(each);
        }
    }

    Pages some_pages() {
        return Pages::to_hold(choices_.magnitude(choices_.one_in(16) ? 12 : 8) * Pages::size);
    }

    // `dirty` is the part that the heap admits may not be zero.
    void move_in(Range range, Range dirty) {
        for (const Span* span : live_)
            REQUIRE(span == live_.back() || !span->range().overlaps(range));
        for (auto each = witnesses_.lower_bound(range.begin);
             each != witnesses_.end() && each->first < range.end; ++each) {
            REQUIRE(dirty.contains(each->first));
            each->second = word_at(each->first);  // A sample may have been written over it.
        }
        for (const Address page : {range.begin, range.end - Pages::size}) {
            REQUIRE(witnesses_.contains(page) || dirty.contains(page) || word_at(page) == 0);
            witnesses_[page] = word_at(page) = ++newest_witness_;
        }
    }

    void allocate() {
        const Pages pages = some_pages();
        const Bytes alignment = Pages::size << (choices_.one_in(8) ? choices_.below(12) : 0);
        const auto use = static_cast<Use>(choices_.below(5));
        const PageHeap::Taken taken = own_heap.allocate({pages, alignment, use});
        REQUIRE(taken.span->pages() >= pages &&
                taken.span->pages() <= pages + pages / 4 + Pages::in(alignment) + frame_pages * 3);
        REQUIRE(taken.span->begin % alignment == 0 && taken.span->node == here.node);
        live_.push_back(taken.span);
        move_in(taken.span->range(), taken.dirty);
    }

    void free() {
        test::free_span(live_.back());
        live_.pop_back();
    }

    void resize() {
        Span* span = live_.back();
        const Range before = span->range();
        const Pages pages = some_pages();
        if (pages < span->pages()) {
            live_.push_back(own_heap.split(span, before.begin + pages.bytes()));
            REQUIRE(span->pages() == pages &&
                    live_.back()->range() == (Range{span->end, before.end}));
        } else if (pages > span->pages()) {
            const bool extended = own_heap.extend(span, pages, pages);
            REQUIRE(extended ? span->begin == before.begin && span->pages() >= pages
                             : span->range() == before);
            if (extended) move_in({before.end, span->end}, span->range());
        }
    }

    // The next owner of a page that is still read-only would crash.
    void mark() {
        const Range page = Range::at(live_.back()->begin, Pages::size).whole_pages();
        own_heap.marks().note(page, choices_.one_in(2) ? Mark::protection : Mark::lasting);
        REQUIRE(mprotect(page.pointer(), page.size(), PROT_READ) == 0);
    }

    void release(std::size_t way) {
        releasing_ = true;
        if (way == 0) {
            const Pages kept = some_pages();
            own_heap.release_all_but(kept);
            REQUIRE(own_heap.usage().retained <= kept.bytes());
        } else if (way == 1 && choices_.one_in(4)) {
            own_heap.release_everything();
            REQUIRE(own_heap.usage().mapped == own_heap.usage().used);
        } else {
            own_heap.settle();
            REQUIRE(!own_heap.has_surplus());
        }
        releasing_ = false;
    }

    test::Choices choices_;
    unsigned nodes_;
    std::vector<Span*> live_;
    std::map<Address, Address> witnesses_;
    Address newest_witness_ = 0;
    bool releasing_ = false;
};

}  // namespace

TEST_WITH(every_release_is_reported_before_and_spares_live_pages, 6, 60) {
    test::forbid_huge_pages();
    Model model(round);
    for (int step = 0; step < 2000; ++step) model.act();
    model.expect_nothing_to_stay();
}

TEST(a_short_run_between_holes_gives_up_its_addresses_too) {
    test::forbid_huge_pages();
    const auto allocate = [](Bytes size) { return own_heap.allocate({Pages::in(size)}).span; };
    const std::array blocks{allocate(64_MiB), allocate(2_MiB), allocate(64_MiB)};
    for (const std::size_t i : {0, 2, 1}) {
        test::free_span(blocks[i]);
        REQUIRE(own_heap.release_all_but({}));
    }
    REQUIRE(own_heap.usage().mapped == 0);
}
