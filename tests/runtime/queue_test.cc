#include <pinmalloc/queue.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/units.h"
#include "tests/support/test.h"

using namespace pinmalloc;

namespace {

constexpr Range everything{0, UINTPTR_MAX};

class Queue {
  public:
    Queue() { REQUIRE(queue_ != nullptr); }
    ~Queue() { pinmalloc_queue_destroy(queue_); }

    std::vector<Range> drain(std::size_t room = 256) {
        std::array<pinmalloc_range, 256> found;
        std::vector<Range> ranges(pinmalloc_queue_drain(queue_, found.data(), room));
        for (std::size_t i = 0; i < ranges.size(); ++i)
            ranges[i] = Range::at(found[i].address, found[i].length);
        return ranges;
    }

    bool drains(Range range) {
        return std::ranges::any_of(drain(), [&](Range each) { return each.contains(range); });
    }

  private:
    pinmalloc_queue* queue_ = pinmalloc_queue_create();
};

Range map_page() {
    return Range::at(
        mmap(nullptr, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        page_size());
}

void discard(Range range, int times = 1) {
    while (times-- > 0) REQUIRE(madvise(range.pointer(), range.size(), MADV_DONTNEED) == 0);
}

}  // namespace

TEST(each_queue_gives_each_release_once) {
    Queue first;
    Queue second;
    const Range page = map_page();
    first.drain();
    discard(page);
    REQUIRE(first.drain() == std::vector{page});
    REQUIRE(first.drain().empty());
    REQUIRE(second.drains(page));
}

TEST(an_overflow_is_one_range_of_everything) {
    Queue queue;
    const Range page = map_page();
    queue.drain();
    discard(page, 256);
    ck_assert_uint_eq(queue.drain().size(), 256);
    discard(page, 257);
    REQUIRE(queue.drain() == std::vector{everything});
    discard(page, 3);
    REQUIRE(queue.drain(2) == std::vector{everything});
    REQUIRE(queue.drain().empty());
}

// What is registered in between may pin the old pages.
TEST_WITH(a_release_that_is_under_way_is_given_again_after_its_end, 2, 60) {
    static Queue queue;
    static const Range page = map_page();
    const auto drain_meanwhile = [](void*, std::size_t, void*) { queue.drain(); };
    if (round == 1) discard(page, 256);
    REQUIRE(pinmalloc_subscribe(drain_meanwhile, nullptr, nullptr) == 0);
    discard(page);
    REQUIRE(pinmalloc_unsubscribe(drain_meanwhile, nullptr) == 0);
    REQUIRE(queue.drains(page));
}

TEST(no_release_is_lost_among_other_threads) {
    Queue queue;
    std::atomic<bool> done{false};
    std::vector<std::jthread> others(3);
    for (std::jthread& thread : others) {
        thread = std::jthread([&] {
            for (const Range own = map_page(); !done;) discard(own);
        });
    }
    const Range page = map_page();
    for (int i = 0; i < 10000; ++i) {
        discard(page);
        REQUIRE(queue.drains(page));
    }
    done = true;
}
