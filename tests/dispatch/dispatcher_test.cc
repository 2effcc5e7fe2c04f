#include "dispatch/dispatcher.h"

#include <string>

#include "dispatch/coverage.h"
#include "dispatch/report_set.h"
#include "tests/support/process.h"
#include "tests/support/test.h"

using namespace pinmalloc;

namespace {

constexpr Range released = Range::at(1_MiB, 1_MiB);

// Writes "(" for each call before a release, and ")" for each one after.
struct Listener {
    std::string heard;
    Range widest_open;
    unsigned dropped_when_told = 0;

    static void before(void* address, size_t length, void* context) {
        auto& self = *static_cast<Listener*>(context);
        self.heard += '(';
        self.widest_open = self.widest_open.hull(Range::at(address, length));
        self.dropped_when_told = dropped_coverage();
    }
    static void after(void* address, size_t length, void* context) {
        auto& self = *static_cast<Listener*>(context);
        self.heard += ')';
        if (Range::at(address, length) == self.widest_open) self.widest_open = {};
    }
    Subscriber bracketing() { return {before, after, this}; }
    Subscriber plain() { return {before, nullptr, this}; }
};

}  // namespace

TEST_WITH(a_subscriber_that_joins_during_a_release_hears_of_it_by_its_end, 2, 10) {
    Listener early;
    Listener late;
    Listener late_and_plain;
    if (round == 1) REQUIRE(!subscribe(early.bracketing()));
    {
        const Report report(released);
        REQUIRE(!subscribe(late.bracketing()));
        REQUIRE(!subscribe(late_and_plain.plain()));
    }
    ck_assert_str_eq(early.heard.c_str(), round == 1 ? "()" : "");
    ck_assert_str_eq(late.heard.c_str(), "()");
    ck_assert_str_eq(late_and_plain.heard.c_str(), "");  // The contents are no longer intact.
}

TEST(one_that_joins_while_handlers_run_hears_in_time) {
    static Listener late;
    REQUIRE(!subscribe({[](void*, size_t, void*) { REQUIRE(!subscribe(late.plain())); }}));
    const Report report(released);
    ck_assert_str_eq(late.heard.c_str(), "(");
}

TEST(subscribers_hear_at_once_of_each_flag_that_is_dropped) {
    Listener listener;
    Listener classic;
    REQUIRE(!subscribe(listener.plain()));
    REQUIRE(!subscribe({[](void* address, size_t length, void* context) {
                            Listener::before(address, length, context);
                        },
                        nullptr, &classic, true}));
    drop_coverage(PINMALLOC_SEES_FILES);
    REQUIRE(listener.widest_open == everywhere);
    ck_assert_uint_eq(listener.dropped_when_told, PINMALLOC_SEES_FILES);
    drop_coverage(PINMALLOC_SEES_FILES);
    drop_coverage(PINMALLOC_SEES_FILES | PINMALLOC_SEES_LIBC);
    ck_assert_str_eq(listener.heard.c_str(), "((");
    ck_assert_str_eq(classic.heard.c_str(), "");
}

TEST(ranges_that_find_no_memory_are_still_bracketed) {
    Listener listener;
    listener.heard.reserve(100);
    REQUIRE(!subscribe(listener.bracketing()));
    test::limit_address_space(test::virtual_bytes());
    {
        ReportSet reports;
        for (Address at = 1_MiB; at <= 20_MiB; at += 1_MiB) reports.add(Range::at(at, 64_KiB));
        REQUIRE(listener.widest_open == everywhere);
    }
    ck_assert_int_eq(std::ranges::count(listener.heard, '('),
                     std::ranges::count(listener.heard, ')'));
}
