// Check, with cases that register themselves and can be skipped. Each case runs in its own process.
// Run one with: CK_RUN_CASE=name ./program
#pragma once

#include <check.h>

#include <cstdlib>

#include "tests/support/old_glibc.h"

// Check's deprecated macro of this name breaks the standard library's streams.
#undef fail

namespace test {

struct Case {
    Case(const TTest* body, int rounds, int seconds);
};

// Check knows no skipping, so a skipped case fails with a message that begins so.
inline constexpr const char* skip_prefix = "SKIP ";

[[noreturn]] inline void skip(const char* why) {
    ck_abort_msg("%s%s", skip_prefix, why);
    abort();
}

}  // namespace test

// Runs `rounds` times, with `round` counting from 0, and for at most `seconds` each time.
#define TEST_WITH(name, rounds, seconds)                                \
    static void name(int);                                              \
    static const TTest name##_body{#name, name, __FILE__, __LINE__};    \
    static const test::Case name##_case(&name##_body, rounds, seconds); \
    static void name([[maybe_unused]] int round)

#define TEST(name) TEST_WITH(name, 1, 60)

// Like ck_assert, which allocates and writes to a file even when it passes. This does neither.
#define REQUIRE(condition) ((condition) ? (void)0 : (void)ck_abort_msg("not true: %s", #condition))
