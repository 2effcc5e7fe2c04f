// Sequences of calls on a pool, over its own memory or a region, beside a second device.
#include "tests/cache/pool_calls.h"

#include "tests/fuzz/fuzz.h"

FUZZ_TARGET {
    test::Choices choices(input);
    test::make_random_pool_calls(choices, 10'000);
}
