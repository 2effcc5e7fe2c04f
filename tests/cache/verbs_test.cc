// The installed library on a real verbs device.
#include "tests/support/verbs.h"

#include <malloc.h>

#include <cstdlib>

#include "base/kernel.h"
#include "tests/cache/holds.h"
#include "tests/cache/real_memory.h"
#include "tests/support/concurrency.h"

using namespace pinmalloc;
using namespace test;

namespace {

class CachedDevice {
  public:
    CachedDevice() { REQUIRE(cache != nullptr); }
    ~CachedDevice() { REQUIRE(pinmalloc_cache_destroy(cache) == 0); }

    void transfer(Range from, Range to) {
        memset(from.pointer(), ++stamp_, from.size());
        const auto source = acquire(cache, from, 0);
        const auto target = acquire(cache, to, remote_write);
        REQUIRE(loopback.write(from.pointer(), source.key.mr->lkey, to.pointer(),
                               target.key.mr->rkey, from.size()) == IBV_WC_SUCCESS);
        REQUIRE(memcmp(from.pointer(), to.pointer(), from.size()) == 0);
        put(source);
        put(target);
    }

    VerbsDevice device;
    Loopback loopback{device};
    pinmalloc_cache* const cache = pinmalloc_cache_create_verbs(device.pd, nullptr);

  private:
    int stamp_ = 0;
};

}  // namespace

// Round 1 has libibverbs count its pages, under the lock that deregistration takes.
TEST_WITH(transfers_are_right_across_frees_and_trims, 2, 120) {
    if (round == 1) REQUIRE(ibv_fork_init() == 0);
    CachedDevice cached;
    for (int i = 1; i <= 12; ++i) {
        const Range from = Range::at(malloc(512_KiB), 512_KiB);
        const Range to = Range::at(malloc(512_KiB), 512_KiB);
        cached.transfer(from, to);
        cached.transfer(from, to);
        free(from.pointer());
        free(to.pointer());
        if (i % 3 == 0) malloc_trim(0);
    }
    REQUIRE(pinmalloc_cache_counter(cached.cache, PINMALLOC_CACHE_HITS) >= 24);
    REQUIRE(registrations(cached.cache) == 0);
}

TEST(a_remote_key_reaches_only_the_pages_asked_for) {
    CachedDevice cached;
    const Range whole = map(128_KiB);
    const auto wide = acquire(cached.cache, whole, remote_write);
    const auto narrow = acquire(cached.cache, Range::at(whole.begin, 64_KiB), remote_write);
    const auto write_at = [&](Bytes offset) {
        return cached.loopback.write(whole.pointer(), wide.key.mr->lkey,
                                     pointer_to(whole.begin + offset), narrow.key.mr->rkey, 1);
    };
    REQUIRE(write_at(64_KiB - 1) == IBV_WC_SUCCESS);
    REQUIRE(write_at(64_KiB) == IBV_WC_REM_ACCESS_ERR);
    put(wide);
    put(narrow);
}

TEST(a_child_leaves_its_parents_regions_intact) {
    CachedDevice cached;
    const Range from = map(64_KiB);
    const Range to = map(64_KiB);
    cached.transfer(from, to);
    REQUIRE(0 == status_of_child([&] {
                munmap(to.pointer(), to.size());
                REQUIRE(pinmalloc_cache_destroy(cached.cache) == 0);
            }));
    cached.transfer(from, to);
    const size_t misses = pinmalloc_cache_counter(cached.cache, PINMALLOC_CACHE_MISSES);
    REQUIRE(misses == (fork_takes_pinned_pages() ? 4 : 2));
}

TEST(after_ibv_fork_init_a_child_has_the_pages_of_idle_registrations) {
    REQUIRE(ibv_fork_init() == 0);
    CachedDevice cached;
    const Range from = map(64_KiB);
    cached.transfer(from, map(64_KiB));
    REQUIRE(0 == status_of_child([&] { REQUIRE(*pointer_to<char>(from.begin) == 1); }));
}

TEST(refusals_are_named) {
    CachedDevice cached;
    limit_lockable_memory(4_MiB);
    for (int i = 0; i < 6; ++i) use(cached.cache, map(1_MiB));
    const auto held = acquire(cached.cache, map(3_MiB));
    const Range more = map(2_MiB);
    expect_refusal(cached.cache, more, ENOMEM, "3072 KiB are pinned and in use");
    put(held);
    expect_refusal(cached.cache, more, EINVAL, "access 0x20", IBV_ACCESS_ZERO_BASED);
    munmap(more.pointer(), page_size());
    expect_refusal(cached.cache, more, EFAULT, "not mapped");
    REQUIRE(registrations(cached.cache) == 1);  // The one that was held.
}
