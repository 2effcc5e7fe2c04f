// Pools, on a model of a device.
#include <pinmalloc/pool.hpp>

#include "base/lockable.h"
#include "base/tally.h"
#include "cache/pool/pool.h"
#include "dispatch/participants.h"
#include "dispatch/quiesce.h"
#include "malloc/pool/pool_heap.h"
#include "tests/cache/pool_calls.h"
#include "tests/cache/standalone.h"

using namespace pinmalloc;
using namespace test;

namespace {

ModelMemory memory;

// The processor cannot touch it, as with a GPU's memory.
Range device_memory(Bytes size) {
    void* mapped = mmap(nullptr, size + 64_KiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return Range::at(align_up(address_of(mapped), 64_KiB), size);
}

size_t misses(const ModelDevice& device) {
    return pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_MISSES);
}

Bytes pinned(const ModelDevice& device) {
    return pinmalloc_cache_counter(device.cache, PINMALLOC_CACHE_PINNED_BYTES);
}

}  // namespace

TEST_WITH(random_calls_keep_every_promise, 24, 60) {
    Choices choices(round);
    make_random_pool_calls(choices, 2000);
}

TEST(a_pool_grows_in_a_few_pieces_and_gives_back_the_idle_ones) {
    const ModelDevice device(memory);
    const TestPool pool(device.cache, remote_write, 256_MiB);
    REQUIRE(pinned(device) == 0);
    std::vector<Range> blocks = pool.fill(64_KiB);
    expect_error(true, ENOMEM, "its max_bytes is 268435456 bytes");
    REQUIRE(blocks.size() == 4096 && pinned(device) == 256_MiB);
    REQUIRE(lockable_bytes() < 1_GiB || misses(device) <= 10);
    REQUIRE(process_tally.pool_bytes.peak == 256_MiB);

    const Range kept = blocks.front();
    on_another_thread([&] { pool.free({blocks.begin() + 1, blocks.end()}); });
    expect_error(pinmalloc_pool_destroy(pool.pool) == -1, EBUSY, "live blocks");
    REQUIRE(trim_participants() && !trim_participants());
    REQUIRE(device.pins().size() == 1);
    REQUIRE(device.pin_of(pool.registration_of(kept)).access == remote_write);
    pool.free(kept);
}

TEST(idle_pieces_make_way_for_one_long_block) {
    const ModelDevice device(memory);
    const TestPool pool(device.cache, local_write, 16_MiB);
    pool.free(pool.fill(4_KiB));
    pool.free(pool.allocate(16_MiB));
}

TEST_WITH(a_region_can_be_used_to_its_last_page, 2, 60) {
    const ModelDevice device(memory);
    // Intel's GPUs have such addresses.
    const Range region =
        round == 0 ? device_memory(4_MiB) : Range::at(0xff00'0000'0020'0000, 4_MiB);
    const TestPool pool(device.cache, local_write, region);
    for (const Bytes size : {64_KiB, 4_MiB, 4_KiB, 1_MiB, Bytes{256}}) {
        const std::vector<Range> blocks = pool.fill(size);
        ck_assert_uint_eq(blocks.size(), region.size() / size);
        REQUIRE(device.pin_of(pool.registration_of(blocks.back())).range == region);
        on_another_thread([&] { pool.free(blocks); });
    }
    REQUIRE(!trim_participants() && misses(device) == 1);
}

TEST(a_piece_that_the_device_refuses_is_tried_shorter) {
    ModelDevice device(memory);
    const TestPool pool(device.cache);
    device.registering = [](Range range) { return range.size() > 100_KiB ? ENOMEM : 0; };
    const Range block = pool.allocate(100);
    expect_error(pool.try_allocate(200_KiB).empty(), ENOMEM, "");
    device.registering = [](Range) { return EACCES; };
    expect_error(!pinmalloc_pool_allocate(pool.pool, 1_MiB, 0), EACCES, "the back end refused");
    pool.free(block);
}

TEST_WITH(a_full_cache_or_device_takes_idle_pieces_back, 2, 60) {
    ModelDevice device(memory, {.max_bytes = round == 0 ? 4_MiB : 0, .max_count = 0});
    if (round == 1) device.registering = [&](Range) { return pinned(device) > 4_MiB ? ENOMEM : 0; };
    const TestPool pool(device.cache);
    const std::vector<Range> blocks = pool.fill(64_KiB);
    REQUIRE(blocks.size() == 64);
    expect_refusal(device.cache, memory.pages(0), round == 0 ? ENOBUFS : ENOMEM, "");
    pool.free(blocks);
    use(device.cache, memory.pages(0));
}

TEST(any_cache_serves_a_pools_blocks_with_one_registration_of_the_piece) {
    const ModelDevice first(memory);
    const ModelDevice second(memory);
    const Range region = device_memory(1_MiB);
    {
        const TestPool pool(first.cache, remote_write, region);
        const std::vector<Range> blocks = pool.fill(1000);
        for (const Range block : blocks) {
            for (const unsigned access : {0U, remote_write, local_write}) {
                REQUIRE(range_of(use(second.cache, block, access)) == region);
                REQUIRE(use(first.cache, block, access).key.index ==
                        pool.registration_of(block).key.index);
            }
        }
        REQUIRE(misses(second) == 1 && second.pins().begin()->second.access == remote_write);
        pinmalloc_cache_flush(first.cache);
        use(first.cache, blocks[0]);
        REQUIRE(misses(first) == 1);

        // More rights than the pool's, or a key of its own, get only what they would elsewhere.
        REQUIRE(range_of(use(second.cache, blocks[0], remote_read)) == blocks[0].whole_pages());
        REQUIRE(range_of(use(second.cache, blocks[0], PINMALLOC_ACCESS_PRIVATE)) == blocks[0]);
        pool.free(blocks);
    }
    const Range page = Range::at(region.begin, page_size());
    REQUIRE(first.pins().empty() && range_of(use(second.cache, page, remote_write)) == page);
}

TEST_WITH(a_second_device_that_cannot_take_the_piece_gets_the_block, 2, 60) {
    const ModelDevice first(memory);
    ModelDevice second(memory, {.max_bytes = round == 0 ? 512_KiB : 0, .max_count = 0});
    second.registering = [](Range range) { return range.size() > 512_KiB ? EINVAL : 0; };
    const TestPool pool(first.cache, local_write, device_memory(1_MiB));
    const Range block = pool.allocate(64_KiB);
    for (int i = 0; i < 2; ++i) REQUIRE(range_of(use(second.cache, block)) == block);
    REQUIRE(misses(second) == 1);
    pool.free(block);
}

TEST(pools_work_where_releases_cannot_be_seen) {
    subscription_fails = true;
    const ModelDevice first(memory);
    const ModelDevice second(memory);
    const TestPool pool(first.cache);
    const Range block = pool.allocate(100);
    for (int i = 0; i < 2; ++i) use(second.cache, block);
    REQUIRE(misses(second) == 1 && first.holds(pool.registration_of(block)));
    pool.free(block);
    REQUIRE(trim_participants() && first.pins().empty() && second.pins().empty());
}

// Round 1 is a restart from a checkpoint.
TEST_WITH(after_a_piece_has_lost_pages_new_keys_are_fresh_and_old_ones_stay, 2, 60) {
    const ModelDevice device(memory);
    const TestPool pool(device.cache, local_write, memory.pages(0, 128));
    const Range block = pool.allocate(100);
    const auto old = pool.registration_of(block);
    { const Report checkpoint(everywhere); }
    REQUIRE(pool.registration_of(block).key.index == old.key.index);

    round == 0 ? memory.release(block.whole_pages()) : memory.replace_pages(block.whole_pages());
    if (round == 1) for_each_participant([](Participant& each) { each.after_restart(); });
    REQUIRE(!device.is_stale(pool.registration_of(block)) && device.is_stale(old));
    REQUIRE(misses(device) == 2);
    pool.free(block);
}

TEST(a_quiesce_takes_the_idle_pieces_and_leaves_live_blocks_their_keys) {
    const ModelDevice device(memory);
    const TestPool pool(device.cache);
    const Range block = pool.allocate(100);
    const auto before = pool.registration_of(block);
    pool.free(pool.allocate(8_MiB));
    REQUIRE(!quiesce(-1));
    REQUIRE(device.pins().size() == 1 && device.holds(before));
    on_another_thread([&] { pool.free(pool.allocate(100)); });
    pool.free(pool.allocate(8_MiB));
    REQUIRE(!resume() && pool.registration_of(block).key.index == before.key.index);
    pool.free(block);
}

TEST(bad_arguments_are_named) {
    const ModelDevice device(memory);
    const Range region = device_memory(1_MiB);
    const auto over = [&](Address begin, Bytes length) {
        return !pinmalloc_pool_create_over(device.cache, 0, pointer_to(begin), length);
    };
    expect_error(!pinmalloc_pool_create(nullptr, 0, 0), EINVAL, "the cache is NULL");
    expect_error(!pinmalloc_pool_create(device.cache, PINMALLOC_ACCESS_PRIVATE, 0), EINVAL,
                 "private");
    expect_error(!pinmalloc_pool_create(device.cache, 0, 1000), EINVAL, "max_bytes, 1000");
    expect_error(over(0, 1_MiB), EINVAL, "is NULL");
    expect_error(over(region.begin, SIZE_MAX), EINVAL, "wraps around");
    expect_error(over(region.begin + 1, 16_KiB), EINVAL, "hold none");
    expect_error(over(region.begin, Bytes{1} << 50), E2BIG, "too long");

    const TestPool pool(device.cache, 0, region);
    const TestPool other(device.cache);
    expect_error(over(region.begin + 512_KiB, 1_MiB), EEXIST, "another pool");
    expect_error(!pinmalloc_pool_allocate(nullptr, 1, 0), EINVAL, "the pool is NULL");
    expect_error(!pinmalloc_pool_allocate(pool.pool, 1, 48), EINVAL, "48, is not a power of two");
    expect_error(!pinmalloc_pool_allocate(other.pool, SIZE_MAX, 0), ENOMEM, "no pool has room");
    expect_error(!pinmalloc_pool_allocate(pool.pool, 2_MiB, 0), ENOMEM, "region is 1048576 bytes");
    pinmalloc_key key;
    expect_error(pinmalloc_pool_key(other.pool, region.pointer(), &key) == -1, EINVAL, "no block");
    expect_error(pinmalloc_pool_key(pool.pool, region.pointer(), nullptr) == -1, EINVAL, "NULL");
    expect_error(pinmalloc_cache_destroy(device.cache) == -1, EBUSY, "2 of the cache's pools");
    pool.free(pool.allocate(0));
    pinmalloc_pool_free(pool.pool, nullptr);
    REQUIRE(pinmalloc_pool_destroy(nullptr) == 0);
}

TEST_WITH(a_bad_free_ends_the_program_at_once, 2, 60) {
    const auto expect = [&](const char* words, auto misuse) {
        expect_fatal(words, [&] {
            const ModelDevice device(memory);
            const TestPool pool(device.cache);
            for (int i = 0; i < 3; ++i) pool.free(pool.allocate(round == 0 ? 100 : 100_KiB));
            misuse(pool, pool.allocate(round == 0 ? 100 : 100_KiB));
            _exit(0);
        });
    };
    expect("double free", [](const TestPool& pool, Range block) {
        const Range other = pool.allocate(block.size());
        pool.free({block, other, block});
    });
    expect("32 bytes inside the block",
           [](const TestPool& pool, Range block) { pool.free(Range::at(block.begin + 32, 1)); });
    expect("not in this pool", [](const TestPool& pool, Range) { pool.free(memory.pages(0)); });
}

TEST(a_back_end_that_uses_its_own_pool_is_refused_and_does_not_hang) {
    ModelDevice device(memory);
    const TestPool pool(device.cache);
    device.registering = [&](Range) {
        return expect_error(pool.try_allocate(1).empty(), ENOMEM, "that it has called"), 0;
    };
    pool.free(pool.allocate(1));
}

// It would hang if it took one.
TEST_WITH(a_thread_in_a_steady_state_takes_no_lock, 1, 20) {
    const ModelDevice device(memory);
    const TestPool pool(device.cache);
    const auto burst = [&] {
        std::vector<Range> blocks(300);
        for (size_t i = 0; i < blocks.size(); ++i) {
            blocks[i] = pool.allocate(std::array{100_KiB, 4_KiB, Bytes{48}}[i % 3]);
            pool.registration_of(blocks[i]);
        }
        pool.free(blocks);
    };
    std::atomic<bool> ready{false};
    std::atomic<bool> locked{false};
    std::jthread user([&] {
        for (int i = 0; i < 2; ++i) burst();
        ready = true;
        wait_for(locked);
        for (int i = 0; i < 12; ++i) burst();
    });
    wait_for(ready);
    const cache::RegistryLock lock;
    const Locked heap_lock(pool.pool->heap->mutex);
    locked = true;
    user.join();
}

TEST(containers_allocate_from_a_pool) {
    const ModelDevice device(memory);
    const TestPool pool(device.cache, local_write, 1_MiB);
    PoolResource resource(pool.pool);
    std::pmr::vector<double> values(1000, &resource);
    REQUIRE(device.pins()
                .at(resource.key(&values[999]).index)
                .range.contains(address_of(values.data())));
    REQUIRE(resource == PoolResource(pool.pool) && resource != *std::pmr::new_delete_resource());
    unsigned thrown = 0;
    try {
        values.resize(1_MiB);
    } catch (const std::bad_alloc&) {
        ++thrown;
    }
    try {
        resource.key(&thrown);
    } catch (const std::system_error& error) {
        thrown += error.code().value() == EINVAL ? 1 : 0;
    }
    REQUIRE(thrown == 2);
}

// The pool is tight, so the threads keep taking back what the others keep.
TEST(threads_pass_blocks_to_each_other_while_the_pool_grows_and_shrinks) {
    const ModelDevice device(memory);
    const TestPool pool(device.cache, local_write, 3_MiB);
    std::array<std::atomic<Address>, 24> passed{};
    const auto check_and_free = [&](Address block) {
        if (block == 0) return;
        const Bytes size = *pointer_to<Bytes>(block);
        REQUIRE(*pointer_to<Address>(block + size - sizeof block) == block);
        REQUIRE(device.holds(pool.registration_of(Range::at(block, size))));
        pool.free(Range::at(block, size));
    };
    on_threads(4, [&](unsigned thread) {
        Choices choose(thread);
        for (int step = 0; step < 8000; ++step) {
            const Range block = pool.try_allocate(16 * choose.magnitude(15));
            if (!block.empty()) {
                *pointer_to<Bytes>(block.begin) = block.size();
                *pointer_to<Address>(block.end - sizeof(Address)) = block.begin;
            }
            check_and_free(passed[choose.below(passed.size())].exchange(block.begin));
            if (choose.one_in(500)) trim_participants();
        }
    });
    for (const Address block : passed) check_and_free(block);
}
