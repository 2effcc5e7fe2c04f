// The policy alone, with no memory and no clock.
#include "malloc/pages/retention.h"

#include "tests/support/choices.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;
using namespace std::chrono_literals;

namespace {

constexpr Pages mib(std::size_t count) { return Pages::in(count * 1_MiB); }
constexpr Pages plenty = mib(1 << 20);
constexpr Pages about_what_glibc_keeps = mib(36);

// A heap that is only counts.
struct Simulation {
    explicit Simulation(Retention::Limits limits = {{}, plenty, plenty}) {
        policy.set_limits(limits);
    }

    void allocate(Pages pages) {
        if (const Pages fresh = pages - retained) policy.note_fresh(fresh, now);
        retained -= pages;
        policy.note_level(retained);
    }

    // These return how much was released.
    Pages free(Pages pages) {
        retained += pages;
        policy.note_block_freed(pages);
        policy.note_free(now);
        policy.note_level(retained);
        return settle();
    }

    Pages settle() {
        policy.pass_time(retained, now, is_listened_to);
        const Pages surplus = std::min(policy.surplus(retained), retained);
        retained -= surplus;
        if (surplus) policy.note_released(surplus, now);
        policy.note_level(retained);
        return surplus;
    }

    // The program goes on with small blocks.
    Pages wait(Retention::Time time) {
        Pages released;
        for (const auto end = now + time; now < end; now += 100ms) released += settle();
        return released;
    }

    Pages use(Pages buffer, Retention::Time pause = 0ms) {
        allocate(buffer);
        now += 1ms;
        const Pages released = free(buffer);
        return released + wait(pause);
    }

    Retention policy;
    Retention::Time now = 1h;
    Pages retained;
    bool is_listened_to = false;
};

}  // namespace

TEST(what_is_used_once_goes_back_at_once) {
    Simulation heap;
    heap.use(mib(500));
    REQUIRE(heap.retained <= about_what_glibc_keeps && !heap.policy.has_loan());
}

TEST_WITH(a_buffer_of_any_size_in_a_loop_stays_from_its_second_round, 3, 60) {
    for (const Pages buffer : {mib(33), mib(100), mib(20'000)}) {
        Simulation heap;
        const Retention::Time pause = round * 500ms;
        heap.use(buffer, pause);
        for (int i = 0; i < 50; ++i) REQUIRE(!heap.use(buffer, pause));
    }
}

TEST(a_buffer_that_comes_back_once_an_hour_earns_nothing) {
    Simulation heap;
    for (int i = 0; i < 5; ++i) {
        heap.now += 1h;
        REQUIRE(heap.use(mib(200)) > mib(150));
    }
}

TEST(a_loan_ends_within_seconds_of_its_last_use_and_not_in_one_call) {
    Simulation heap;
    for (int i = 0; i < 5; ++i) heap.use(mib(4000));
    for (int i = 0; i < 8000; ++i) {
        heap.now += 1ms;
        REQUIRE(heap.settle() < mib(32));
    }
    REQUIRE(heap.retained <= about_what_glibc_keeps);
    heap.wait(10s);
    REQUIRE(!heap.policy.has_loan());
}

TEST(one_call_after_a_long_sleep_is_enough_for_that) {
    Simulation heap;
    for (int i = 0; i < 5; ++i) heap.use(mib(400));
    heap.now += 3s;
    REQUIRE(heap.settle() > mib(360));
}

TEST(a_listener_keeps_its_buffer_through_longer_pauses) {
    Simulation heap;
    heap.is_listened_to = true;
    heap.use(mib(400));
    for (int i = 0; i < 10; ++i) REQUIRE(!heap.use(mib(400), 3s));
    REQUIRE(heap.wait(8s) > mib(360));
}

TEST(a_loan_stays_within_the_share_of_the_job) {
    Simulation heap({{}, plenty, mib(100)});
    for (int i = 0; i < 5; ++i) heap.use(mib(400));
    REQUIRE(heap.retained <= mib(100) && heap.retained > mib(50));
}

TEST(what_glibc_would_keep_needs_no_share_and_no_look_at_the_job) {
    Simulation heap({{}, plenty, {}});
    for (int i = 0; i < 5; ++i) REQUIRE(!heap.use(mib(31)) && !heap.policy.wanted(1));
}

TEST(what_it_would_not_keep_does) {
    Simulation heap({{}, plenty, {}});
    for (int i = 0; i < 30; ++i) heap.free(mib(1));
    REQUIRE(heap.retained < mib(5) && heap.policy.wanted(1));
}

TEST(the_users_bounds_outrank_the_policy) {
    Simulation keeps({mib(600), mib(600), {}});
    Simulation gives_back({{}, {}, plenty});
    for (int i = 0; i < 5; ++i)
        REQUIRE(!keeps.use(mib(500), 10s) && gives_back.use(mib(1)) == mib(1));
    REQUIRE(!keeps.policy.displaced(mib(500), mib(500), {}));
}

TEST(fresh_pages_displace_retained_ones_beyond_a_little_slack) {
    const Retention policy;
    REQUIRE(!policy.displaced(mib(100), mib(8), {}));
    REQUIRE(policy.displaced(mib(100), mib(400), {}) == mib(100));
    REQUIRE(mib(400) - policy.displaced(mib(1000), mib(400), mib(100)) <= mib(32 + 100 / 4));
}

TEST(what_the_kernel_refuses_is_not_offered_again_at_once) {
    Simulation heap;
    heap.settle();
    heap.policy.note_refusal(heap.retained = mib(200));
    REQUIRE(!heap.free(mib(1)) && heap.free(mib(100)));
}

TEST_WITH(after_any_history_an_idle_heap_lets_go, 8, 60) {
    test::Choices choices(round);
    Simulation heap;
    for (int step = 0; step < 500; ++step)
        heap.use(mib(choices.magnitude(12)), choices.magnitude(12) * 1ms);
    heap.wait(8s);
    REQUIRE(heap.retained <= about_what_glibc_keeps);
}
