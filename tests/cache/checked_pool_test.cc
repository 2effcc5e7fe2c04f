// Pools in the checking mode.
#include "tests/cache/cached_ring.h"
#include "tests/cache/pool_calls.h"
#include "tests/cache/with_setting.h"

using namespace pinmalloc;
using namespace test;

WITH_SETTING("PINMALLOC_CHECK")

TEST_WITH(a_correct_program_is_left_alone_and_so_is_its_region, 6, 60) {
    Choices choices(round);
    make_random_pool_calls(choices, 500);
}

TEST_WITH(each_misuse_is_named, 2, 60) {
    const Bytes size = round == 0 ? 100 : 128_KiB;
    const CachedRing available;
    const auto expect = [&](const char* words, auto misuse) {
        expect_fatal(words, [&] {
            const CachedRing cached;
            const TestPool pool(cached.cache);
            misuse(cached.cache, pool, pool.allocate(size));
            _exit(0);
        });
    };
    expect("overrun", [](pinmalloc_cache*, const TestPool& pool, Range block) {
        *pointer_to<char>(block.end) = 0;
        pool.free(block);
    });
    expect("write after free: byte 5", [](pinmalloc_cache*, const TestPool& pool, Range block) {
        pool.free(block);
        *pointer_to<char>(block.begin + 5) = 0;
        pool.allocate(block.size());
    });
    expect("registration is in use", [](pinmalloc_cache* cache, const TestPool& pool, Range block) {
        acquire(cache, block);
        pool.free(block);
    });
}

TEST(a_freed_block_has_no_key) {
    const CachedRing cached;
    const TestPool pool(cached.cache);
    const Range block = pool.allocate(100);
    pool.free(block);
    pinmalloc_key key;
    expect_error(pinmalloc_pool_key(pool.pool, block.pointer(), &key) == -1, EINVAL, "no block");
}
