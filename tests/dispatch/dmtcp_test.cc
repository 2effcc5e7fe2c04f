// This program stands in for DMTCP by defining its two functions.
#include <string>

#include "dispatch/quiesce.h"
#include "tests/dispatch/interleaving.h"

using namespace pinmalloc;
using namespace test;

namespace {

std::string events;
bool dmtcp_releases = false;

int note(const char* event) {
    events += event;
    if (dmtcp_releases) report();
    errno = EIO;
    return 1;
}

}  // namespace

extern "C" int dmtcp_disable_ckpt() { return note("("); }
extern "C" int dmtcp_enable_ckpt() { return note(")"); }

TEST(releases_are_watched_even_with_no_handler) { REQUIRE(anyone_watches()); }

TEST(one_pair_of_calls_surrounds_nested_sections) {
    const Handler handler([] { events += "handler"; });
    errno = EDOM;
    {
        const GateSection section("ibv_dereg_mr");
        report();
        events += ", call";
    }
    report();
    REQUIRE(errno == EDOM);
    ck_assert_str_eq(events.c_str(), "(handler, call)(handler)");
}

TEST(a_release_by_dmtcp_itself_does_not_call_it_again) {
    dmtcp_releases = true;
    report();
    ck_assert_str_eq(events.c_str(), "()");
}

TEST(a_thread_that_is_held_back_does_not_put_off_the_checkpoint) {
    REQUIRE(!quiesce(0));
    Task releaser(report);
    wait_until(gate::anyone_held_back);
    ck_assert_str_eq(events.c_str(), "");
    REQUIRE(!resume());
    releaser.finish();
    ck_assert_str_eq(events.c_str(), "()");
}
