// Acquire against release: each hard order forced, and then all of them by chance.
#include <csignal>
#include <deque>
#include <latch>
#include <optional>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "base/fence.h"
#include "cache/core/registry.h"
#include "dispatch/quiesce.h"
#include "tests/cache/model_device.h"
#include "tests/cache/standalone.h"
#include "tests/support/concurrency.h"

using namespace pinmalloc;
using namespace test;

namespace {

ModelMemory memory;

// Has `interruption` run inside the next registration, once the pages are pinned.
void interrupt_next_registration(ModelDevice& device, const std::function<void()>& interruption) {
    device.registering = [interruption, first = true](Range) mutable {
        if (std::exchange(first, false)) interruption();
        return 0;
    };
}

void release_in_signal_handler(int /*signal*/) { memory.release(memory.pages(0)); }

// The registration's pages must be no older than they were when the acquire began.
pinmalloc_registration acquire_and_check(const ModelDevice& device, Range pages) {
    const ModelMemory::Versions at_first = memory.versions();
    const pinmalloc_registration hold = acquire(device.cache, pages);
    REQUIRE(!memory.is_older(device.pin_of(hold).versions, at_first, pages));
    return hold;
}

}  // namespace

TEST(a_whole_release_during_a_registration) {
    ModelDevice device(memory);
    interrupt_next_registration(device,
                                [] { on_another_thread([] { memory.release(memory.pages(1)); }); });
    REQUIRE(!device.is_stale(use(device.cache, memory.pages(0, 2))));
    REQUIRE(device.pins().size() == 1);
}

TEST(a_release_that_ends_during_a_registration) {
    ModelDevice device(memory);
    std::optional<Report> report(memory.pages(0));
    interrupt_next_registration(device, [&] {
        memory.replace_pages(memory.pages(0));
        report.reset();
    });
    REQUIRE(!device.is_stale(use(device.cache, memory.pages(0))));
}

// Round 1 has many releases open.
TEST_WITH(a_whole_registration_during_a_release, 2, 60) {
    const ModelDevice device(memory);
    {
        std::deque<Report> reports;
        for (int i = 0; i < round * 100; ++i) reports.emplace_back(memory.pages(100 + i));
        reports.emplace_back(memory.pages(0));
        on_another_thread([&] { use(device.cache, memory.pages(0)); });
        memory.replace_pages(memory.pages(0));
        on_another_thread([&] { put(acquire_and_check(device, memory.pages(0))); });
    }
    REQUIRE(device.holds(use(device.cache, memory.pages(0))));
}

TEST(a_release_of_what_a_registration_is_growing_over) {
    ModelDevice device(memory);
    use(device.cache, memory.pages(0, 4));
    interrupt_next_registration(device,
                                [] { on_another_thread([] { memory.release(memory.pages(0)); }); });
    REQUIRE(range_of(use(device.cache, memory.pages(3, 2))) == memory.pages(3, 2));
    REQUIRE(device.pins().size() == 1);
}

TEST(endless_releases_do_not_starve_an_acquire) {
    ModelDevice device(memory);
    device.registering = [](Range range) { return memory.release(range), 0; };
    REQUIRE(!device.holds(use(device.cache, memory.pages(0))));
}

TEST(a_release_waits_for_another_threads_deregistration) {
    ModelDevice device(memory);
    const auto idle = use(device.cache, memory.pages(0));
    std::atomic<bool> dropping{false};
    device.deregistering = [&](Range) { return dropping = true, usleep(50'000); };
    const std::jthread flusher([&] { pinmalloc_cache_flush(device.cache); });
    wait_for(dropping);
    const Report report(memory.pages(0));
    REQUIRE(!device.holds(idle));
}

// Round 0 releases what the other thread is deregistering; round 1 needs its room.
TEST_WITH(the_holder_of_a_drivers_lock_does_not_wait_for_ever, 2, 20) {
    ModelDevice device(memory, {.max_bytes = 0, .max_count = 1});
    std::mutex driver;
    std::atomic<bool> dropping{false};
    use(device.cache, memory.pages(0));
    device.deregistering = [&](Range range) {
        if (range != memory.pages(0)) return 0;
        dropping = true;
        const std::lock_guard inside(driver);
        return 0;
    };
    std::unique_lock locked(driver);
    const std::jthread flusher([&] { pinmalloc_cache_flush(device.cache); });
    wait_for(dropping);
    round == 0 ? memory.release(memory.pages(0)) : (void)use(device.cache, memory.pages(1));
    locked.unlock();
}

// They would hang if they did.
TEST_WITH(hits_puts_and_unrelated_reports_take_no_lock, 1, 20) {
    const ModelDevice device(memory);
    const auto hit = [&] { return acquire(device.cache, memory.pages(0)); };
    put(acquire(device.cache, memory.pages(0, 8)));
    for (int i = 0; i < 100; ++i) on_another_thread([&] { put(hit()); });
    const auto from_here = hit();
    std::atomic<bool> ready{false};
    std::atomic<bool> locked{false};
    std::jthread user([&] {
        put(hit());
        ready = true;
        wait_for(locked);
        for (size_t page = 0; page < 8; ++page) use(device.cache, memory.pages(page));
        put(from_here);
        memory.release(memory.pages(9));
    });
    wait_for(ready);
    const cache::RegistryLock lock;
    locked = true;
    user.join();
}

TEST(a_put_that_races_with_a_release_leaves_nothing_behind) {
    const ModelDevice device(memory);
    constexpr int turns = 3000;
    std::atomic<int> begun{0};
    std::atomic<int> released{0};
    const std::jthread releaser([&] {
        for (int turn = 1; turn <= turns; released = turn++) {
            poll_until([&] { return begun == turn; });
            memory.release(memory.pages(0));
        }
    });
    std::mt19937 random(1);
    for (int turn = 1; turn <= turns; ++turn) {
        use(device.cache, memory.pages(0));
        const auto hold = acquire(device.cache, memory.pages(0));
        begun = turn;
        for (unsigned delay = random() % 2000; delay != 0 && released != turn;) --delay;
        REQUIRE(device.holds(hold));
        put(hold);
        poll_until([&] { return released == turn; });
        REQUIRE(!device.holds(hold));
    }
}

// Each turn lets the hits drop their barrier, and then withdraws the entry under them.
TEST(a_hit_without_a_barrier_is_never_dropped_under_its_holder) {
    if (!prepare_fences()) skip("the kernel has no membarrier");
    const ModelDevice device(memory);
    const std::jthread user([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            const auto hold = acquire(device.cache, memory.pages(0));
            REQUIRE(device.holds(hold));
            put(hold);
        }
    });
    for (int turn = 0; turn < 5; ++turn) {
        wait_until([] { return !cache::hits_fence; });
        memory.release(memory.pages(0));
        REQUIRE(cache::hits_fence);
    }
}

TEST(the_holds_of_exited_threads_are_reused) {
    const ModelDevice device(memory);
    // Leaves many records for later threads to take in turn.
    {
        std::latch all_there(20);
        std::array<std::jthread, 20> team;
        for (std::jthread& thread : team) {
            thread = std::jthread(
                [&] { use(device.cache, memory.pages(0)), all_there.arrive_and_wait(); });
        }
    }
    std::set<void*> seen;
    for (int i = 0; i < 20; ++i) {
        on_another_thread([&] {
            std::vector<pinmalloc_registration> held(1000);
            for (auto& hold : held) hold = acquire(device.cache, memory.pages(0));
            for (const auto& hold : held) seen.insert(hold.private_lease), put(hold);
        });
    }
    ck_assert_uint_lt(seen.size(), 3000);
}

TEST(a_child_that_a_signal_handler_forks_under_the_lock_leaves_its_parents_entries_alone) {
    const ModelDevice device(memory);
    const auto parents = use(device.cache, memory.pages(0));
    std::optional<cache::RegistryLock> interrupted(std::in_place);
    REQUIRE(0 == status_of_child([&] {
                interrupted.reset();
                REQUIRE(use(device.cache, memory.pages(0)).key.index != parents.key.index);
                memory.release(memory.pages(0));
                REQUIRE(device.holds(parents) && device.pins().size() == 1);
            }));
}

TEST_WITH(a_quiesce_keeps_its_limit_while_another_thread_is_stuck_in_the_device, 1, 10) {
    ModelDevice device(memory);
    use(device.cache, memory.pages(0));
    std::atomic<bool> dropping{false};
    std::atomic<bool> timed_out{false};
    device.deregistering = [&](Range) { return dropping = true, wait_for(timed_out), 0; };
    const std::jthread flusher([&] { pinmalloc_cache_flush(device.cache); });
    wait_for(dropping);
    const Failure failure = quiesce(50);
    REQUIRE(failure.code == ETIMEDOUT && strstr(failure.reason, "the registration cache"));
    timed_out = true;
}

// Round 1 posts more releases than there is room for.
TEST_WITH(a_signal_handler_releases_under_the_caches_lock, 2, 60) {
    const ModelDevice device(memory);
    use(device.cache, memory.pages(9));
    const auto released = use(device.cache, memory.pages(0));
    signal(SIGUSR1, release_in_signal_handler);
    {
        const cache::RegistryLock as_in_a_miss;
        for (int i = 0; i < round * 100; ++i) memory.release(memory.pages(9));
        raise(SIGUSR1);
    }
    on_another_thread([&] { put(acquire_and_check(device, memory.pages(0))); });
    REQUIRE(!device.holds(released));
}

TEST(a_storm_of_signal_handlers_that_release) {
    pretend_foreign_allocator();  // The model's deregistration would not survive in one.
    const ModelDevice device(memory);
    use(device.cache, memory.pages(0));
    signal(SIGUSR1, release_in_signal_handler);
    const std::jthread storm([victim = pthread_self()](const std::stop_token& stop) {
        for (; !stop.stop_requested(); usleep(20)) pthread_kill(victim, SIGUSR1);
    });
    while (memory.versions()[0] < 2000) put(acquire_and_check(device, memory.pages(0)));
}

TEST(a_child_that_is_forked_during_other_threads_calls_can_use_the_cache) {
    const pinmalloc_backend idle{[](void*, void*, size_t, unsigned, pinmalloc_key*) { return 0; },
                                 [](void*, void*, size_t, pinmalloc_key) { return 0; }, nullptr, 0,
                                 0};
    pinmalloc_cache* cache = pinmalloc_cache_create(&idle, nullptr);
    const auto work = [&] {
        for (int i = 0; i < 3; ++i) use(cache, memory.pages(0));
        memory.release(memory.pages(0));
    };
    const std::jthread busy([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) work();
    });
    for (int i = 0; i < 50; ++i) REQUIRE(status_of_child(work) == 0);
}

// ThreadSanitizer has a pthread_once of its own, for which such a child waits for ever.
#if !PINMALLOC_THREAD_SANITIZER
TEST(a_child_that_is_forked_while_the_first_cache_is_made_can_cache_and_fork) {
    static std::atomic<bool> half_way{false};
    static std::atomic<bool> forked{false};
    once_subscribed = [] { half_way.exchange(true) ? (void)0 : wait_for(forked); };
    const std::jthread maker([] { const ModelDevice first(memory); });
    wait_for(half_way);
    const int status = status_of_child([] {
        const ModelDevice device(memory);
        REQUIRE(pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_CACHING) == 1);
        REQUIRE(status_of_child([] {}) == 0);
    });
    forked = true;
    REQUIRE(status == 0);
}
#endif

// Round 1 is under a foreign allocator; round 2 fills several rows of reader slots.
TEST_WITH(threads_acquire_release_and_quiesce_at_random, 3, 120) {
    if (round == 1) pretend_foreign_allocator();
    const unsigned threads = round == 2 ? 70 : 4;
    const ModelDevice device(memory, {.max_bytes = 0, .max_count = 3 * threads});
    const auto work = [&](unsigned seed) {
        std::mt19937 random(seed);
        const auto some_pages = [&] { return memory.pages(random() % 200, 1 + random() % 3); };
        for (unsigned move = 0; move < 60'000 / threads; ++move) {
            const auto hold = acquire_and_check(device, some_pages());
            if (random() % 4 == 0) memory.release(some_pages());
            REQUIRE(device.holds(hold));
            put(hold);
            if (seed != 0 || move % 500 != 0) continue;
            REQUIRE(!quiesce(60'000));
            REQUIRE(device.pins().size() < threads);
            REQUIRE(!resume());
        }
    };
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (unsigned seed = 0; seed < threads; ++seed) team.emplace_back(work, seed);
}
