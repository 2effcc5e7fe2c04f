// Pools in the installed library, on really pinned pages.
#include <malloc.h>

#include <fstream>

#include "base/kernel.h"
#include "tests/cache/cached_ring.h"
#include "tests/cache/pools.h"
#include "tests/cache/real_memory.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

void transfer(CachedRing& cached, const TestPool& pool, Range block) {
    REQUIRE(cached.reaches(pool.registration_of(block), block));
}

}  // namespace

TEST(blocks_of_every_size_are_reached_with_no_acquire_and_a_trim_unpins_them) {
    CachedRing cached;
    const TestPool pool(cached.cache);
    std::vector<Range> blocks;
    for (Bytes size = 1; size < 600_KiB; size += size / 2 + 1)
        blocks.push_back(pool.allocate(size));
    malloc_trim(0);
    for (const Range block : blocks) transfer(cached, pool, block);
    pool.free(blocks);

    pinmalloc_defer_begin();
    malloc_trim(0);
    pinmalloc_defer_end();
    REQUIRE(registrations(cached.cache) != 0);
    REQUIRE(malloc_trim(0) == 1 && registrations(cached.cache) == 0);
    REQUIRE(msync(blocks[0].whole_pages().pointer(), 1, MS_ASYNC) == -1);
}

TEST(a_piece_gets_huge_pages_where_the_system_has_them) {
    std::string mode;
    std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), mode);
    if (mode.empty() || huge_page_bytes() > 2_MiB) skip("there are no huge pages of 2 MiB");
    CachedRing cached;
    const TestPool pool(cached.cache);
    const Range block = pool.allocate(2_MiB);
    std::ifstream maps("/proc/self/smaps");
    std::string line;
    while (std::getline(maps, line) && strtoul(line.c_str(), nullptr, 16) != block.begin) {
    }
    while (std::getline(maps, line) && !line.starts_with("VmFlags:")) {
    }
    REQUIRE(block.begin % 2_MiB == 0 && line.find(" hg") != line.npos);
    pool.free(block);
}

TEST(a_user_with_8_MiB_can_fill_nearly_all_of_it_and_have_it_back_for_the_cache) {
    limit_lockable_memory(8_MiB);
    CachedRing cached;
    const TestPool pool(cached.cache);
    const std::vector<Range> blocks = pool.fill(64_KiB);
    expect_error(true, ENOMEM, "ulimit -l");
    ck_assert_uint_ge(blocks.size() * 64_KiB, 7_MiB);
    ck_assert_uint_le(registrations(cached.cache), 16);
    for (const Range block : blocks) transfer(cached, pool, block);
    pool.free(blocks);

    const Range buffer = map(3_MiB);
    for (int i = 0; i < 2; ++i) cached.transfer(buffer);
    REQUIRE(cached.counter(PINMALLOC_CACHE_HITS) == 1);
}

TEST_WITH(a_region_may_be_shared_memory_or_a_block_of_the_heap, 2, 60) {
    CachedRing cached;
    CachedRing second;
    void* memory =
        round == 0 ? mmap(nullptr, 1_MiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
                   : malloc(1_MiB);
    memset(memory, 7, 1_MiB);
    {
        const TestPool pool(cached.cache, local_write, Range::at(memory, 1_MiB));
        const std::vector<Range> blocks = pool.fill(3000);
        pool.free(blocks);
        REQUIRE(std::count(static_cast<char*>(memory), static_cast<char*>(memory) + 1_MiB, 7) ==
                1_MiB);
        for (const Range block : pool.fill(3000)) {
            transfer(cached, pool, block);
            second.transfer(block);
            pool.free(block);
        }
        REQUIRE(second.counter(PINMALLOC_CACHE_MISSES) == 1);
    }
    REQUIRE(registrations(cached.cache) == 0 && registrations(second.cache) == 0);
    if (round == 1) free(memory);
}

TEST(a_key_is_right_after_the_program_has_discarded_a_block) {
    CachedRing cached;
    const TestPool pool(cached.cache);
    const Range block = pool.allocate(64_KiB, 64_KiB);
    transfer(cached, pool, block);
    REQUIRE(madvise(block.pointer(), block.size(), MADV_DONTNEED) == 0);
    transfer(cached, pool, block);
    pool.free(block);
}

// Round 1 runs no fork handler.
TEST_WITH(a_child_gets_no_key_and_leaves_its_parents_pool_intact, 2, 60) {
    CachedRing cached;
    const TestPool pool(cached.cache);
    const Range block = pool.allocate(100);
    *pointer_to<char>(block.begin) = 42;
    const auto in_child = [&] {
        pinmalloc_key key;
        REQUIRE(fork_takes_pinned_pages() || *pointer_to<char>(block.begin) == 42);
        expect_error(pinmalloc_pool_key(pool.pool, block.pointer(), &key) == -1, EPERM, "parent");
        expect_error(!pinmalloc_pool_allocate(pool.pool, 100, 0), EPERM, "parent");
        pool.free(block);
        malloc_trim(0);
        REQUIRE(pinmalloc_pool_destroy(pool.pool) == 0 &&
                pinmalloc_cache_destroy(cached.cache) == 0);

        CachedRing own;
        const TestPool own_pool(own.cache);
        const Range own_block = own_pool.allocate(100);
        transfer(own, own_pool, own_block);
        own_pool.free(own_block);
    };
    REQUIRE(status_of_child(in_child, round == 0 ? fork : raw_fork) == 0);
    transfer(cached, pool, block);
    REQUIRE(cached.counter(PINMALLOC_CACHE_MISSES) == 1);
    pool.free(block);
}

TEST(pools_that_come_and_go_leave_nothing_behind) {
    const CachedRing cached;
    const auto one_pool = [&] {
        const TestPool pool(cached.cache, local_write, 128_KiB);
        pool.free(pool.allocate(100));
    };
    one_pool();
    const Bytes before = virtual_bytes();
    for (int i = 0; i < 20; ++i) one_pool();
    REQUIRE(virtual_bytes() == before);
}
