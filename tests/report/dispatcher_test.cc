#include "report/dispatcher.h"

#include "tests/support/test.h"

using namespace pinmalloc;

namespace {

void count(void* /*address*/, size_t /*length*/, void* calls) { ++*static_cast<int*>(calls); }

}  // namespace

TEST(a_subscriber_that_joins_during_a_release_does_not_hear_its_end) {
    int early = 0;
    int late = 0;
    REQUIRE(!subscribe({count, count, &early}));
    {
        const Report report(Range::at(1_MiB, 1_MiB));
        REQUIRE(!unsubscribe({count, count, &early}));
        REQUIRE(!subscribe({count, count, &late}));
    }
    ck_assert_int_eq(early, 1);
    ck_assert_int_eq(late, 0);
}
