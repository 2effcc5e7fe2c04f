// What the heap does for the sake of registrations. The device pins nothing, so no limit matters.
#include <malloc.h>
#include <sched.h>

#include <set>
#include <vector>

#include "malloc/pages/lead.h"
#include "tests/cache/model_device.h"
#include "tests/support/choices.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

const ModelMemory no_memory;

size_t counter(const ModelDevice& device, pinmalloc_cache_counter_id id) {
    return pinmalloc_cache_counter(device.cache, id);
}

Range filled_block(Bytes size) { return Range::at(memset(malloc(size), 1, size), size); }

// Each processor has its own cache of spans.
void stay_on_this_processor() {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
}

}  // namespace

// Round 1 has no huge pages.
TEST_WITH(the_buffers_of_a_growing_heap_need_few_registrations, 2, 60) {
    if (round == 1) forbid_huge_pages();
    const ModelDevice device(no_memory);
    const Bytes resident_before = resident_bytes();
    Choices choose(0);
    Bytes live = 0;
    for (int i = 0; i < 2000; ++i) {
        const Range block = filled_block(4_KiB + choose.below(12_KiB));
        use(device.cache, block);
        live += block.size();
    }
    ck_assert_uint_le(counter(device, PINMALLOC_CACHE_MISSES), 200);
    ck_assert_uint_le(resident_bytes() - resident_before, live + live / 2 + 4_MiB);
}

// In round 1 the short ones wait for a message that never comes, and so look sparse.
TEST_WITH(the_holes_between_registered_buffers_stay, 2, 60) {
    stay_on_this_processor();
    const ModelDevice device(no_memory);
    std::vector<Range> blocks(64);
    Choices choose(0);
    const Bytes released_before = pinmalloc_counter(PINMALLOC_RELEASED_BYTES);
    for (int step = 0; step < 1000; ++step) {
        Range& block = blocks[choose.below(blocks.size())];
        free(block.pointer());
        const Bytes size = 100_KiB * choose.magnitude(6);
        block = round == 1 && size < 256_KiB ? Range::at(malloc(size), size) : filled_block(size);
        use(device.cache, block);
    }
    // A run that has been held up for seconds loses a loan, by design.
    const bool was_held_up = pinmalloc_counter(PINMALLOC_ELAPSED_NANOSECONDS) > 2'000'000'000;
    REQUIRE(was_held_up || pinmalloc_counter(PINMALLOC_RELEASED_BYTES) == released_before);
}

TEST(the_heap_leads_by_little_and_not_for_long) {
    using heap::Pages;
    static heap::Lead::Time time = std::chrono::hours(1);
    const auto now = [] { return time; };
    heap::Lead lead;
    REQUIRE(!lead.is_wanted(now));
    lead.note_shortfall(Pages{100}, time);
    REQUIRE(lead.is_wanted(now));
    REQUIRE(lead.beyond_frame(Pages{80}) == Pages{10} &&
            lead.beyond_frame(Pages{8000}) == Pages{100});
    time += heap::Retention::period;
    REQUIRE(!lead.is_wanted(now));
}

TEST(registered_pages_are_released_last) {
    forbid_huge_pages();
    const ModelDevice device(no_memory);
    malloc_trim(0);
    std::vector<Range> blocks(8);
    for (Range& block : blocks) block = filled_block(1_MiB);
    std::ranges::sort(blocks, {}, &Range::begin);
    // Two holes, of which the longer would otherwise go first.
    for (const int each : {1, 2, 3}) use(device.cache, blocks[each], remote_read);
    for (const int each : {1, 2, 3, 5, 6}) free(blocks[each].pointer());
    REQUIRE(malloc_trim(4_MiB) == 1 && registrations(device.cache) == 3);
    REQUIRE(malloc_trim(0) == 1 && registrations(device.cache) == 0);
}

// Under mlockall a registration may have grown over them.
TEST(the_clean_pages_that_a_realloc_replaces_are_reported) {
    const ModelDevice device(no_memory);
    static std::atomic<Address> highest{0};
    const auto hear = [](void* address, size_t length, void*) {
        highest = std::max<Address>(highest, address_of(address) + length);
    };
    const Range old = filled_block(40_MiB);
    filled_block(40_MiB);  // It cannot grow where it is.
    REQUIRE(pinmalloc_subscribe(hear, nullptr, nullptr) == 0);
    const Range moved = Range::at(realloc(old.pointer(), 80_MiB), 80_MiB);
    REQUIRE(moved.begin > old.end && highest > moved.begin + 32_MiB);
}

// A stencil code sends the faces of its box, and its MPI keeps some blocks from the first step.
TEST_WITH(a_listeners_buffers_come_back_where_they_first_were, 3, 60) {
    stay_on_this_processor();
    const ModelDevice device(no_memory);
    constexpr size_t face_count = 12;
    std::set<Address> places;
    for (int step = 0; step < 4; ++step) {
        Choices choose(round);
        std::vector<Range> faces(face_count);
        for (Range& face : faces) {
            face = filled_block(std::array{160_KiB, 240_KiB, 384_KiB}[choose.below(3)]);
            places.insert(face.begin);
            if (choose.one_in(3) && step == 0) filled_block(face.size());
        }
        for (const Range face : faces) free(face.pointer());
    }
    ck_assert_uint_eq(places.size(), face_count);
}
