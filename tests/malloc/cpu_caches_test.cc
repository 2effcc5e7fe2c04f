// A Heap on a machine of the test's own: its per-CPU caches, and the page heaps of its nodes.
#include <sys/resource.h>

#include <array>
#include <vector>

#include "base/settings.h"
#include "malloc/pages/heap.h"
#include "tests/support/process.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

constinit Place here;
constinit PageMap map;
constinit Heap the_heap{map, [] { return here; }};

constexpr Bytes size = 640_KiB;

Range allocate(Bytes bytes, Bytes alignment = Pages::size) {
    return the_heap.allocate_large(Pages::in(bytes), alignment).span->range();
}

void free(Range block) { REQUIRE(the_heap.free_large(block.begin)); }

bool is_cached(Range block) { return map.span(block.begin)->state == Span::State::cached; }

// The second round earns the capacity.
Range cache_a_block() {
    free(allocate(size));
    const Range block = allocate(size);
    free(block);
    return block;
}

// Returns whether every span stayed in the cache.
bool use_a_working_set() {
    Span* slab = the_heap.allocate_slab(Pages::in(64_KiB));
    const std::array blocks{allocate(128_KiB), allocate(size), allocate(3_MiB),
                            allocate(256_KiB, 256_KiB)};
    const Range slab_range = slab->range();
    the_heap.free_slab(slab);
    for (const Range block : blocks) free(block);
    the_heap.tick();
    return is_cached(slab_range) && std::ranges::all_of(blocks, is_cached);
}

}  // namespace

TEST(a_cached_block_serves_a_slightly_shorter_request_whole) {
    const Range block = cache_a_block();
    const PageHeap::Taken taken = the_heap.allocate_large(Pages::in(512_KiB), Pages::size);
    REQUIRE(taken.span->range() == block && taken.dirty == block);
}

TEST(it_serves_a_much_shorter_one_whole_up_to_half_the_capacity) {
    const Range block = cache_a_block();
    for (int i = 0; i < 5; ++i) {
        REQUIRE(allocate(size / 2) == block);
        free(block);
    }
    REQUIRE(is_cached(block) && allocate(192_KiB).size() == 192_KiB);
}

TEST(but_not_one_that_must_be_cleared) {
    cache_a_block();
    const Pages half = Pages::in(size / 2);
    REQUIRE(the_heap.allocate_large(half, Pages::size, Heap::Use::zeroed).span->pages() == half);
}

TEST(its_pages_serve_any_other_request_before_fresh_ones_do) {
    const Range block = cache_a_block();
    REQUIRE(is_cached(block) && allocate(128_KiB) == Range::at(block.begin, 128_KiB));
}

TEST(they_serve_another_node_once_the_kernel_gives_no_more) {
    here = {.processor = 1, .node = 1};
    allocate(huge_page_size);
    here = {};
    allocate(huge_page_size - size);
    const Range block = cache_a_block();
    here = {.processor = 1, .node = 1};
    // Only for a moment, as a sanitizer needs to map more.
    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_AS, &usual) == 0);
    const rlimit none{0, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_AS, &none) == 0);
    const Span* span = the_heap.allocate_large(Pages::in(size), Pages::size).span;
    REQUIRE(setrlimit(RLIMIT_AS, &usual) == 0);
    REQUIRE(span != nullptr && span->range() == block);
}

TEST(its_neighbour_can_grow_into_it) {
    Span* neighbour = map.span(allocate(size).begin);
    const Range block = cache_a_block();
    const Pages both = Pages::in(2 * size);
    REQUIRE(the_heap.resize_large(neighbour, both, both) && neighbour->end == block.end);
}

TEST(it_counts_as_retained_and_a_trim_releases_it) {
    const Range block = cache_a_block();
    REQUIRE(the_heap.usage().retained == size && the_heap.usage().used == 0 && is_cached(block));
    REQUIRE(the_heap.release_all_but({}) && the_heap.usage().released == size);
}

TEST(a_run_of_frees_overflows_the_cache_into_a_surplus) {
    cache_a_block();
    std::array<Range, 100> blocks;
    for (Range& block : blocks) block = allocate(size);
    for (const Range block : blocks) free(block);
    REQUIRE(the_heap.has_surplus());
}

TEST(a_surplus_takes_isolated_spans_along_and_yet_the_block_that_was_freed) {
    test::forbid_huge_pages();
    std::array<Range, 200> blocks;
    for (Range& block : blocks) block = allocate(128_KiB);
    const Range big = allocate(256_MiB);
    for (std::size_t i = 0; i < blocks.size(); i += 2) free(blocks[i]);
    the_heap.release_all_but({});
    for (std::size_t i = 1; i < blocks.size(); i += 2) free(blocks[i]);
    free(big);
    const std::size_t before = the_heap.usage().retained_spans;
    the_heap.release_surplus();
    REQUIRE(!the_heap.has_surplus() && the_heap.usage().retained_spans < before - 10);
}

TEST(a_limit_of_nothing_retained_leaves_the_caches_empty) {
    const_cast<Settings&>(settings()).retain_limit = 0;
    REQUIRE(!is_cached(cache_a_block()) && the_heap.has_surplus());
}

TEST(each_of_many_processors_comes_to_keep_its_working_set) {
    test::forbid_huge_pages();
    for (unsigned processor = 0; processor < 16; ++processor) {
        here = {.processor = processor * 50, .node = processor % 4};
        int rounds = 0;
        // It takes under 100, but the review that comes once a second may make it begin again.
        while (!use_a_working_set()) REQUIRE(++rounds < 1000);
    }
    REQUIRE(the_heap.usage().used == 0);
}

TEST(processors_that_take_turns_do_not_each_keep_a_working_set) {
    test::forbid_huge_pages();
    for (here.processor = 0; here.processor < 200; ++here.processor) {
        for (int pass = 0; pass < 4; ++pass) use_a_working_set();
    }
    ck_assert_uint_lt(the_heap.usage().mapped, 200 * 4_MiB / 4);
}

TEST(an_idle_processor_loses_its_cache) {
    const Range block = cache_a_block();
    REQUIRE(is_cached(block));
    for (int i = 0; is_cached(block); ++i) {
        REQUIRE(i < 500);
        usleep(10'000);
        the_heap.tick();
    }
}

TEST(a_span_goes_back_to_its_own_node_whoever_frees_it) {
    const Range block = allocate(size);
    here = {.processor = 1, .node = 1};
    free(block);
    REQUIRE(!allocate(size).overlaps(block));
    here = {.processor = 2, .node = 0};
    REQUIRE(allocate(size) == block);
}

TEST(a_cache_serves_only_the_node_that_the_threads_policy_names) {
    const Range block = cache_a_block();
    here.node = mixed_nodes;
    REQUIRE(!allocate(size).overlaps(block));
}

TEST(all_nodes_share_one_budget) {
    test::forbid_huge_pages();
    std::vector<Range> blocks;
    for (here.node = 0; here.node < 8; ++here.node) blocks.push_back(allocate(24_MiB));
    for (const Range block : blocks) {
        free(block);
        the_heap.release_surplus();
    }
    REQUIRE(the_heap.usage().retained <= Retention::allowance.bytes());
}

TEST(a_big_array_gets_untouched_pages_where_the_first_touch_places_them) {
    here.first_touch = true;
    free(allocate(24_MiB));
    for (int pass = 0; pass < 6; ++pass) {
        const PageHeap::Taken taken = the_heap.allocate_large(Pages::in(40_MiB), Pages::size);
        REQUIRE(taken.dirty.empty());
        free(taken.span->range());
        the_heap.release_surplus();
    }
}
