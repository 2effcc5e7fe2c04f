// A Heap on a machine of the test's own: which span serves a request, and which stays.
#include <sys/resource.h>

#include <array>
#include <vector>

#include "base/settings.h"
#include "tests/malloc/own_heap.h"
#include "tests/support/process.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

using test::here;
using test::own_heap;
using test::own_map;

constexpr Bytes size = 640_KiB;

Range allocate(Bytes bytes, Bytes alignment = Pages::size, Use use = Use::plain) {
    test::forbid_huge_pages();
    return own_heap.allocate({Pages::in(bytes), alignment, use}).span->range();
}

// So that the heap has no reason to doubt it.
Range allocate_dense(Bytes bytes) { return allocate(bytes, Pages::size, Use::full_slab); }

void free(Range block) {
    test::free_span(own_map.span(block.begin));
    if (own_heap.needs_settling()) own_heap.settle();
}

bool is_cached(Range block) { return own_map.span(block.begin)->state == Span::State::cached; }

// The first rounds earn the capacity.
Range cache_a_block() {
    for (int i = 0; i < 3; ++i) free(allocate(size));
    const Range block = allocate(size);
    free(block);
    return block;
}

// Returns whether every span stayed in the cache.
bool use_a_working_set() {
    const std::array blocks{allocate_dense(64_KiB), allocate(128_KiB), allocate(size),
                            allocate(3_MiB), allocate(256_KiB, 256_KiB)};
    for (const Range block : blocks) free(block);
    return std::ranges::all_of(blocks, is_cached);
}

Range keep_a_buffer(Bytes bytes) {
    free(allocate_dense(bytes));
    const Range buffer = allocate_dense(bytes);
    free(buffer);
    return buffer;
}

void let_seconds_pass(int seconds) {
    for (int i = 0; i < 10 * seconds; ++i) {
        test::own_time += std::chrono::milliseconds(100);
        if (own_heap.needs_settling()) own_heap.settle();
    }
}

}  // namespace

TEST(a_cached_block_serves_a_slightly_shorter_request_whole_but_no_much_shorter_one) {
    const Range block = cache_a_block();
    REQUIRE(allocate(size / 2).size() == size / 2 && is_cached(block));
    const PageHeap::Taken taken = own_heap.allocate({Pages::in(512_KiB)});
    REQUIRE(taken.span->range() == block && taken.dirty == block);
}

TEST(its_pages_serve_a_long_request_before_fresh_ones_do) {
    const Range block = cache_a_block();
    REQUIRE(is_cached(block) && allocate(8_MiB).contains(block));
}

TEST(they_serve_another_node_once_the_kernel_gives_no_more) {
    const Range block = cache_a_block();
    here = {.processor = 1, .node = 1};
    // Only for a moment, as a sanitizer needs to map more.
    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_AS, &usual) == 0);
    const rlimit none{0, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_AS, &none) == 0);
    const Span* span = own_heap.allocate({Pages::in(size)}).span;
    REQUIRE(setrlimit(RLIMIT_AS, &usual) == 0);
    REQUIRE(span != nullptr && span->range() == block);
}

TEST(its_neighbour_can_grow_into_it) {
    Span* neighbour = own_map.span(allocate(size).begin);
    const Range block = cache_a_block();
    const Pages both = Pages::in(2 * size);
    REQUIRE(own_heap.extend(neighbour, both, both) && neighbour->end == block.end);
}

TEST(it_counts_as_retained_and_a_trim_releases_it) {
    const Range block = cache_a_block();
    REQUIRE(own_heap.usage().retained == size && own_heap.usage().used == 0 && is_cached(block));
    REQUIRE(own_heap.release_all_but({}) && own_heap.usage().released == size);
}

TEST(a_run_of_frees_overflows_the_cache_and_is_released) {
    cache_a_block();
    std::array<Range, 200> blocks;
    for (Range& block : blocks) block = allocate_dense(size);
    for (const Range block : blocks) free(block);
    ck_assert_uint_le(own_heap.usage().retained, 40_MiB);
}

TEST(a_limit_of_nothing_retained_leaves_the_caches_empty) {
    const_cast<Settings&>(settings()).retain_limit = 0;
    REQUIRE(!is_cached(cache_a_block()) && own_heap.usage().retained == 0);
}

TEST(each_of_many_processors_comes_to_keep_its_working_set) {
    test::forbid_huge_pages();
    for (unsigned processor = 0; processor < 16; ++processor) {
        here = {.processor = processor * 50, .node = processor % 4};
        int rounds = 0;
        while (!use_a_working_set()) REQUIRE(++rounds < 100);
    }
    REQUIRE(own_heap.usage().used == 0);
}

TEST(processors_that_take_turns_do_not_each_keep_a_working_set) {
    test::forbid_huge_pages();
    for (here.processor = 0; here.processor < 200; ++here.processor) {
        for (int pass = 0; pass < 4; ++pass) use_a_working_set();
    }
    ck_assert_uint_lt(own_heap.usage().mapped, 200 * 4_MiB / 4);
}

TEST(an_idle_processor_loses_its_cache_and_then_own_heap_needs_no_more_calls) {
    const Range block = cache_a_block();
    let_seconds_pass(5);
    REQUIRE(!is_cached(block));
    let_seconds_pass(60);
    test::own_time += std::chrono::hours(1);
    REQUIRE(!own_heap.needs_settling());
}

TEST(short_spans_leave_a_retained_buffer_whole_but_only_for_a_while) {
    const Range buffer = keep_a_buffer(64_MiB);
    for (int i = 0; i < 16; ++i) REQUIRE(!allocate_dense(64_KiB).overlaps(buffer));
    free(allocate_dense(64_MiB));
    Bytes elsewhere = 0;
    for (int i = 0; i < 1024; ++i)
        elsewhere += allocate_dense(64_KiB).overlaps(buffer) ? 0 : 64_KiB;
    ck_assert_uint_le(elsewhere, 8_MiB);
}

TEST(a_block_that_fits_no_retained_span_displaces_them) {
    std::vector<Range> blocks(50);
    for (int pass = 0; pass < 2; ++pass) {
        for (Range& block : blocks) block = allocate_dense(8_MiB), allocate_dense(8_MiB);
        for (const Range block : blocks) free(block);
    }
    const Bytes before = own_heap.usage().retained;
    allocate(200_MiB);
    own_heap.settle();
    REQUIRE(before > 300_MiB && own_heap.usage().retained <= before - 190_MiB);
}

TEST_WITH(a_buffer_is_lent_only_if_the_job_has_room, 3, 60) {
    test::room_in_job = std::array<std::optional<Bytes>, 3>{1_GiB, 40_MiB, {}}[round];
    keep_a_buffer(64_MiB);
    REQUIRE((own_heap.usage().retained >= 64_MiB) == (round == 0));
}

TEST(and_goes_back_once_it_has_none) {
    keep_a_buffer(64_MiB);
    test::room_in_job = 0;
    for (int i = 0; i < 40; ++i) {
        free(allocate_dense(64_MiB));
        test::own_time += std::chrono::milliseconds(100);
    }
    ck_assert_uint_lt(own_heap.usage().retained, 8_MiB);
}

TEST_WITH(a_sparse_block_that_keeps_coming_back_stays_until_there_is_a_reason, 3, 60) {
    const auto is_released_by_a_round = [] {
        const Bytes before = own_heap.usage().released;
        test::own_time += std::chrono::milliseconds(4);
        free(allocate(256_MiB));
        return own_heap.usage().released != before;
    };
    REQUIRE(is_released_by_a_round());
    for (int i = 0; i < 10; ++i) is_released_by_a_round();
    for (int i = 0; i < 100; ++i) REQUIRE(!is_released_by_a_round());
    if (round == 0) test::own_faults += 32_MiB;
    if (round == 1) test::own_time += std::chrono::seconds(5);
    if (round == 2) own_heap.tune({.kept = {}, .released_from = Pages::in(1_MiB)});
    REQUIRE(is_released_by_a_round());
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
    for (here.node = 0; here.node < 8; ++here.node) {
        for (int i = 0; i < 24; ++i) blocks.push_back(allocate_dense(1_MiB));
    }
    for (const Range block : blocks) {
        free(block);
    }
    ck_assert_uint_le(own_heap.usage().retained, 40_MiB);
}

TEST(a_big_array_gets_untouched_pages_where_the_first_touch_places_them) {
    here.first_touch = true;
    free(allocate_dense(24_MiB));
    for (int pass = 0; pass < 6; ++pass) {
        const PageHeap::Taken taken =
            own_heap.allocate({Pages::in(40_MiB), Pages::size, Use::full_slab});
        REQUIRE(taken.dirty.empty());
        free(taken.span->range());
    }
}
