// The policy alone, with no memory and no clock.
#include "malloc/pages/retention.h"

#include "malloc/pages/budget.h"
#include "tests/support/choices.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;
using namespace std::chrono_literals;

namespace {

// A heap that is only counts.
struct Simulation {
    void allocate(Pages pages) {
        const Pages fresh = pages - retained;
        retained -= pages;
        used += pages;
        peak = std::max(peak, used);
        if (fresh) policy.note_fresh(fresh, now);
        policy.note_levels({used, retained});
    }

    // Returns how much was released.
    Pages free(Pages pages) {
        used -= pages;
        retained += pages;
        policy.note_levels({used, retained});
        return settle();
    }

    Pages settle() {
        policy.review(retained, now);
        const Pages surplus = retained - policy.budget(used);
        retained -= surplus;
        if (surplus) policy.note_released(surplus, now);
        policy.note_levels({used, retained});
        return surplus;
    }

    // The program goes on with small blocks.
    Pages wait(Retention::Time time) {
        Pages released;
        for (const auto end = now + time; now < end; now += 100ms) released += settle();
        return released;
    }

    Pages use(Pages buffer, Retention::Time pause) {
        allocate(buffer);
        now += 1ms;
        const Pages released = free(buffer);
        return released + wait(pause);
    }

    Retention policy;
    Retention::Time now = 1h;
    Pages used;
    Pages retained;
    Pages peak;
};

constexpr Pages buffer = Pages::in(128_MiB);

}  // namespace

TEST(what_is_used_once_or_twice_goes_back) {
    Simulation heap;
    for (int i = 0; i < 2; ++i) {
        heap.use(Pages::in(1_GiB), 0s);
        REQUIRE(heap.retained <= Retention::allowance);
    }
}

TEST(what_comes_back_once_stays_only_beside_as_much_in_use_and_not_for_long) {
    Simulation heap;
    heap.allocate(buffer);
    REQUIRE(heap.use(buffer, 0s) && !heap.use(buffer, 0s));
    Simulation emptied = heap;
    emptied.free(buffer);
    heap.wait(3s);
    REQUIRE(heap.retained <= Retention::allowance && emptied.retained <= Retention::allowance);
}

TEST(a_buffer_of_any_size_in_a_quick_loop_stays_after_four_rounds) {
    test::Choices choices(0);
    for (int trial = 0; trial < 200; ++trial) {
        Simulation heap;
        heap.allocate({choices.magnitude(20)});
        const Pages size{choices.magnitude(20)};
        const Retention::Time pause = 100ms * choices.below(5);
        for (int i = 0; i < 50; ++i) REQUIRE(!heap.use(size, pause) || i < 4);
    }
}

TEST_WITH(a_buffer_in_a_slow_loop_stays_after_eight_rounds, 4, 60) {
    const std::array<Retention::Time, 4> pauses{1500ms, 3s, 20s, 100s};
    Simulation heap;
    for (int i = 0; i < 30; ++i) REQUIRE(!heap.use(buffer, pauses[round]) || i < 8);
}

TEST(a_buffer_that_comes_back_once_an_hour_earns_nothing) {
    Simulation heap;
    for (int i = 0; i < 8; ++i) {
        heap.use(buffer, 0s);
        REQUIRE(heap.retained <= Retention::allowance);
        heap.now += 1h;
    }
}

TEST(an_earned_buffer_goes_back_within_seconds_of_its_last_use) {
    Simulation heap;
    for (int i = 0; i < 10; ++i) heap.use(buffer, 100ms);
    REQUIRE(heap.retained == buffer);
    heap.wait(3s);
    REQUIRE(heap.retained <= Retention::allowance);
    REQUIRE(heap.policy.next_review() == Retention::Time::max());
}

TEST(what_the_kernel_refuses_is_not_offered_again) {
    Budget budget;
    budget.note_change({}, {.used = {}, .retained = buffer, .marked = {}, .fresh = {}});
    REQUIRE(budget.exceeded());
    budget.note_refused(buffer);
    for (Retention::Time now = 1h; now < 2h; now += 1min) budget.review(now, Headroom{});
    REQUIRE(!budget.exceeded());
}

// Each rank reads the headroom at its own peak, keeps what it may, and waits.
TEST_WITH(ranks_that_take_turns_leave_room_for_each_others_peak, 20, 60) {
    test::Choices choices(round);
    constexpr Bytes limit = 256_GiB;
    const Bytes peak = 1_GiB * (1 + choices.below(240));
    Bytes kept = 0;
    for (int rank = 0; rank < 256; ++rank) {
        REQUIRE(kept + peak <= limit + rank * Retention::least_spare.bytes());
        const Bytes used = std::min(limit, kept + peak);
        kept += std::min(peak, Retention::spare(limit - used, used, Pages::in(peak)).bytes());
    }
}

TEST_WITH(after_any_history_the_peak_is_bounded_and_an_idle_heap_lets_go, 8, 60) {
    test::Choices choices(round);
    Simulation heap;
    for (int step = 0; step < 20'000; ++step) {
        const Pages pages{choices.magnitude(16)};
        if (choices.one_in(3)) {
            heap.allocate(pages);
        } else {
            heap.free(std::min(pages, heap.used));
            REQUIRE(heap.used + heap.retained <= heap.peak * 5 / 4 + Retention::allowance);
        }
        heap.now += 1ms * choices.magnitude(choices.one_in(100) ? 18 : 6);
    }
    heap.wait(20min);
    REQUIRE(heap.retained <= Retention::allowance);
}
