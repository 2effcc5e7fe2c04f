#include "dispatch/subscribers.h"

#include <array>
#include <deque>

#include "tests/dispatch/interleaving.h"

using namespace pinmalloc;
using namespace test;

namespace {

void remember(void* address, size_t length, void* range) {
    *static_cast<Range*>(range) = Range::at(address, length);
}

}  // namespace

TEST(the_table_refuses_a_twin_a_stranger_and_one_too_many) {
    std::array<Range, 65> heard;
    for (size_t i = 0; i < 64; ++i) REQUIRE(!subscribe({remember, nullptr, &heard[i]}));
    ck_assert_int_eq(subscribe({remember, nullptr, &heard[7]}).code, EEXIST);
    ck_assert_int_eq(subscribe({remember, nullptr, &heard[64]}).code, ENOSPC);
    ck_assert_int_eq(unsubscribe({remember, nullptr, &heard[64]}).code, ENOENT);
    REQUIRE(!unsubscribe({remember, nullptr, &heard[7]}));
    REQUIRE(!subscribe({remember, nullptr, &heard[64]}));
    report();
    for (size_t i = 0; i < heard.size(); ++i) REQUIRE(heard[i].empty() == (i == 7));
}

TEST(only_the_classic_handler_gets_a_range_that_is_not_whole_pages) {
    Range modern;
    Range classic;
    REQUIRE(!subscribe({.before = remember, .context = &classic, .classic = true}));
    REQUIRE(!subscribe({.before = remember, .context = &modern}));
    { const Report report(Range::at(1_MiB + 1, 2)); }
    REQUIRE(classic == Range::at(1_MiB + 1, 2));
    REQUIRE(modern == Range::at(1_MiB, page_size()));
}

TEST(somebody_watches_only_while_a_handler_is_subscribed) {
    REQUIRE(!anyone_watches());
    Handler first([] {});
    Handler second([] {});
    first.unsubscribe();
    REQUIRE(anyone_watches());
    second.unsubscribe();
    REQUIRE(!anyone_watches());
}

TEST(every_thread_that_unsubscribes_waits_for_a_call_under_way) {
    Barrier inside;
    Handler handler([&] { inside.stop_here(); });
    const Task reporter(report);
    inside.await(1);
    const Task first([&] { handler.unsubscribe(); });
    REQUIRE(first.is_stuck());
    const Task second([&] { handler.unsubscribe(); });
    REQUIRE(second.is_stuck());
    inside.lift();
}

TEST(a_report_under_way_skips_a_handler_that_left_and_calls_the_heir_of_its_slot_once) {
    Barrier inside;
    std::atomic<int> calls = 0;
    const Handler first([&] { inside.stop_here(); });
    Handler leaver([&] { calls += 100; });
    Task reporter(report);
    inside.await(1);
    leaver.unsubscribe();
    const Handler heir([&] { ++calls; });
    inside.lift();
    reporter.finish();
    ck_assert_int_eq(calls, 1);
}

TEST(threads_that_unsubscribe_their_own_handler_do_not_wait_for_each_other) {
    Barrier before;
    Barrier after;
    Handler handler([&] {
        before.stop_here();
        handler.unsubscribe();
        after.stop_here();
    });
    const Task first(report);
    const Task second(report);
    before.await(2);
    before.lift();
    after.await(2);
    const Task outsider([&] { handler.unsubscribe(); });
    REQUIRE(outsider.is_stuck());
    after.lift();
}

TEST(a_handler_may_unsubscribe_itself_from_a_nested_report) {
    int calls = 0;
    Handler handler([&] { ++calls == 1 ? report() : REQUIRE(handler.unsubscribe() == 0); });
    report();
    report();
    ck_assert_int_eq(calls, 2);
}

TEST(a_child_does_not_wait_for_its_parents_threads) {
    Barrier inside;
    Handler handler([&] { inside.stop_here(); });
    const Task reporter(report);
    inside.await(1);
    REQUIRE(status_of_child([&] { REQUIRE(handler.unsubscribe() == 0); }) == 0);
    inside.lift();
}

TEST(no_call_comes_after_unsubscribing_however_the_threads_fall) {
    std::atomic<bool> stop = false;
    std::deque<Task> reporters;
    for (int i = 0; i < 2; ++i) {
        reporters.emplace_back([&] {
            for (; !stop; std::this_thread::yield()) report();
        });
    }
    for (int i = 0; i < 100; ++i) {
        bool gone = false;  // Not atomic, so that ThreadSanitizer checks the order as well.
        std::atomic<bool> called = false;
        Handler handler([&] {
            called = true;
            std::this_thread::yield();
            REQUIRE(!gone);
        });
        wait_for(called);
        handler.unsubscribe();
        gone = true;
    }
    stop = true;
}
