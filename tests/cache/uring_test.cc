// The installed library on really pinned pages, with the heap's and the hooks' own reports.
#include <malloc.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <array>
#include <cstdlib>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "base/kernel.h"
#include "base/raw_syscall.h"
#include "tests/cache/cached_ring.h"
#include "tests/cache/real_memory.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

TEST(every_kind_of_release_gets_a_new_registration) {
    CachedRing ring;
    const Range range = map(256_KiB);
    ring.transfer(range);
    ring.transfer(range);
    madvise(range.pointer(), range.size(), MADV_DONTNEED);
    REQUIRE(registrations(ring.cache) == 0);
    ring.transfer(range);
    map(range.size(), range.pointer());
    ring.transfer(range);
    munmap(range.pointer(), range.size());
    REQUIRE(registrations(ring.cache) == 0);
    REQUIRE(ring.counter(PINMALLOC_CACHE_HITS) == 1 && ring.counter(PINMALLOC_CACHE_MISSES) == 3);
}

TEST(a_file_that_another_process_cuts_is_never_stale) {
    CachedRing ring;
    const int file = memfd_create("shared", 0);
    REQUIRE(ftruncate(file, 64_KiB) == 0);
    const Range range =
        Range::at(mmap(nullptr, 64_KiB, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 64_KiB);
    ring.transfer(range);
    REQUIRE(0 == status_of_child(
                     [&] { REQUIRE(ftruncate(file, 0) == 0 && ftruncate(file, 64_KiB) == 0); }));
    ring.transfer(range);
    REQUIRE(registrations(ring.cache) == 0);
}

TEST(a_segment_that_another_process_attaches_and_punches_is_never_stale) {
    if (linux_is_before("6.5")) skip("this kernel's rings refuse a segment");
    CachedRing ring;
    const int segment = shmget(IPC_PRIVATE, 64_KiB, 0600);
    if (segment < 0) skip("System V segments are not available");
    const Range range = Range::at(shmat(segment, nullptr, 0), 64_KiB);
    shmctl(segment, IPC_RMID, nullptr);
    ring.transfer(range);
    REQUIRE(0 == status_of_raw_child([&] {
                REQUIRE(madvise(shmat(segment, nullptr, 0), range.size(), MADV_REMOVE) == 0);
            }));
    ring.transfer(range);
}

// Round 0 releases the parent's buffer, 1 flushes, 2 destroys the cache, and 3 asks for a hit.
TEST_WITH(a_child_that_runs_no_fork_handler_leaves_its_parents_registrations_alone, 4, 60) {
    if (fork_takes_pinned_pages()) skip("this kernel moves a parent off its pinned pages");
    CachedRing ring;
    const Range range = map(64_KiB);
    ring.transfer(range);
    REQUIRE(0 == status_of_raw_child([&] {
                if (round == 0) munmap(range.pointer(), range.size());
                if (round == 1) pinmalloc_cache_flush(nullptr);
                if (round == 2) REQUIRE(pinmalloc_cache_destroy(ring.cache) == 0);
                if (round == 3) expect_refusal(ring.cache, range, EPERM, "parent");
            }));
    ring.transfer(range);
    REQUIRE(ring.counter(PINMALLOC_CACHE_HITS) == 1);
}

TEST(memory_that_is_mapped_past_the_hooks_is_never_stale) {
    CachedRing ring;
    const auto map_unseen = [](Address at, int flags) {
        return Range::at(kernel(SYS_mmap, at, 64_KiB, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0),
                         64_KiB);
    };
    const Range range = map_unseen(0, 0);
    ring.transfer(range);
    ring.transfer(map_unseen(range.begin, MAP_FIXED));
}

TEST(a_holder_keeps_the_old_pages) {
    CachedRing ring;
    const Range range = map(64_KiB);
    const auto held = acquire(ring.cache, range);
    map(range.size(), range.pointer());
    ring.transfer(range);
    REQUIRE(!ring.reaches(held, range));
    put(held);
    REQUIRE(registrations(ring.cache) == 1);
}

TEST(heap_blocks_stay_registered_until_a_trim) {
    if ((pinmalloc_coverage() & PINMALLOC_RULE_BRACKETED) == 0) skip("needs the bundled heap");
    CachedRing ring;
    for (int i = 0; i < 20; ++i) {
        void* block = malloc(1_MiB);
        ring.transfer(Range::at(block, 1_MiB));
        free(block);
    }
    REQUIRE(ring.counter(PINMALLOC_CACHE_HITS) >= 16);
    malloc_trim(0);
    REQUIRE(registrations(ring.cache) == 0);
}

// Round 1 has the heap's pages kept from forks, as libibverbs does after ibv_fork_init.
TEST_WITH(a_registration_grows_over_resident_blocks_and_no_others, 2, 60) {
    if (pinmalloc_counter(PINMALLOC_MAPPED_BYTES) == 0) skip("another allocator is in charge");
    forbid_huge_pages();
    CachedRing cached;
    const Bytes page = page_size();
    const Range block = Range::at(aligned_alloc(page, 600 * page), 600 * page);
    const Range touched = Range::at(block.begin + 100 * page, 200 * page);
    const Range only_read = Range::at(touched.end, 100 * page);
    memset(touched.pointer(), 1, touched.size());
    for (Address at = only_read.begin; at < only_read.end; at += page)
        REQUIRE(*pointer_to<volatile char>(at) == 0);
    if (round == 1) madvise(block.pointer(), page, MADV_DONTFORK);

    for (Address at = touched.begin; at < touched.end; at += page) {
        const auto hold = acquire(cached.cache, Range::at(at, page));
        REQUIRE(touched.contains(range_of(hold)) && cached.reaches(hold, Range::at(at, page)));
        put(hold);
    }
    const size_t misses = cached.counter(PINMALLOC_CACHE_MISSES);
    REQUIRE(round == 0 ? misses <= 30 : misses == 200);
    free(block.pointer());
}

TEST(threads_allocate_transfer_free_and_trim) {
    { const CachedRing skips_early; }
    const auto work = [](unsigned seed) {
        CachedRing ring;
        std::mt19937 random(seed);
        for (int i = 0; i < 1000; ++i) {
            const Bytes size = 1 + random() % 300_KiB;
            void* block = malloc(size);
            ring.transfer(Range::at(block, size));
            free(block);
            if (random() % 8 == 0) malloc_trim(0);
        }
    };
    std::vector<std::jthread> team;
    team.reserve(3);
    for (unsigned seed = 0; seed < 3; ++seed) team.emplace_back(work, seed);
}

TEST(slots_are_reused) {
    CachedRing ring({.max_bytes = 0, .max_count = 2});
    for (int i = 0; i < 10; ++i) ring.transfer(map(page_size()));
    REQUIRE(ring.counter(PINMALLOC_CACHE_EVICTIONS) == 8);
}

TEST(bad_ranges_are_named_and_leak_no_slot) {
    CachedRing ring({.max_bytes = 0, .max_count = 1});
    const Range range = map(256_KiB);
    mprotect(range.pointer(), 64_KiB, PROT_READ);
    expect_refusal(ring.cache, range, EFAULT, "protected");
    munmap(range.pointer(), 64_KiB);
    expect_refusal(ring.cache, range, EFAULT, "not mapped");
    expect_refusal(ring.cache, Range::at(range.begin, 0), EINVAL, "length is zero");
    expect_refusal(ring.cache, Range::at(range.begin, 2_GiB), E2BIG, "at most 1073741824");
    expect_error(pinmalloc_cache_create_uring(&ring.ring, nullptr) == nullptr, EBUSY, "already");
    REQUIRE(registrations(ring.cache) == 0);
    ring.transfer({range.end - 64_KiB, range.end});
}

TEST(the_default_budget_follows_the_memlock_limit_and_is_shared) {
    limit_lockable_memory(8_MiB);
    std::array<CachedRing, 2> rings;
    for (int i = 0; i < 7; ++i) rings[i % 2].transfer(map(1_MiB));
    REQUIRE(registrations(rings[0].cache) == 2 && registrations(rings[1].cache) == 1);
}

TEST(a_full_memlock_limit_evicts_and_then_says_how_to_raise_it) {
    limit_lockable_memory(4_MiB);
    CachedRing ring({.max_bytes = 1_GiB, .max_count = 0});
    for (int i = 0; i < 6; ++i) ring.transfer(map(1_MiB));
    REQUIRE(ring.counter(PINMALLOC_CACHE_EVICTIONS) >= 2);
    const auto held = acquire(ring.cache, map(3_MiB));
    const Range more = map(2_MiB);
    expect_refusal(ring.cache, more, ENOMEM, "3072 KiB are pinned and in use");
    expect_refusal(ring.cache, more, ENOMEM, "RLIMIT_MEMLOCK is 4096 KiB");
    expect_refusal(ring.cache, more, ENOMEM, "`ulimit -l`");
    put(held);
    ring.transfer(more);
}

TEST(a_full_memlock_limit_names_what_is_pinned_outside_the_caches) {
    limit_lockable_memory(4_MiB);
    const CachedRing ring;
    io_uring plain{};
    const iovec buffer{map(3_MiB).pointer(), 3_MiB};
    REQUIRE(io_uring_queue_init(4, &plain, 0) == 0);
    REQUIRE(io_uring_register_buffers(&plain, &buffer, 1) == 0);
    expect_refusal(ring.cache, map(2_MiB), ENOMEM, "3072 KiB outside them");
    // An exit would unpin them only a while later, and the next case may have the same user.
    REQUIRE(io_uring_unregister_buffers(&plain) == 0);
}

TEST(one_ring_gets_the_room_that_another_gives_up) {
    limit_lockable_memory(4_MiB);
    std::array<CachedRing, 2> rings;
    rings[0].transfer(map(1536_KiB));
    REQUIRE(registrations(rings[0].cache) == 1);
    rings[1].transfer(map(3_MiB));
    REQUIRE(registrations(rings[0].cache) == 0);
}

namespace {

// Each rank sleeps on what it keeps idle while the next one works.
void run_four_ranks(int rank = 0) {
    CachedRing ring;
    for (int i = 0; i < 3; ++i) ring.transfer(map(3_MiB));
    REQUIRE(registrations(ring.cache) == (rank == 0 ? 1 : 0));
    if (rank < 3) REQUIRE(status_of_child([&] { run_four_ranks(rank + 1); }) == 0);
}

}  // namespace

TEST(the_ranks_of_one_user_leave_each_other_room) {
    if (rings_unpin_late()) skip("here a rank cannot know when another's buffers are unpinned");
    limit_lockable_memory(8_MiB);
    run_four_ranks();
}

TEST(they_do_so_too_where_another_user_has_their_semaphores_key) {
    if (rings_unpin_late()) skip("here a rank cannot know when another's buffers are unpinned");
    if (geteuid() != 0) skip("only root can be two users");
    const pid_t user = 1'000'000 + getpid();
    const int taken = semget(0x70696e6d ^ user, 1, IPC_CREAT | 0600);
    REQUIRE(taken >= 0);
    const int status = status_of_child([&] {
        REQUIRE(setuid(user) == 0);
        limit_lockable_memory(8_MiB);
        run_four_ranks();
    });
    semctl(taken, 0, IPC_RMID);
    REQUIRE(status == 0);
}

TEST(a_rank_that_dies_gives_up_its_part_of_the_budget) {
    limit_lockable_memory(8_MiB);
    REQUIRE(0 == status_of_child([] {
                CachedRing ring;
                ring.transfer(map(3_MiB));
                _exit(registrations(ring.cache) == 1 ? 0 : 1);
            }));
    CachedRing ring;
    ring.transfer(map(3_MiB));
    REQUIRE(registrations(ring.cache) == 1);
}

// Half of the huge pages exist before the cache does, and half come with the pinning.
TEST(a_byte_in_a_huge_page_costs_one_small_page) {
    const Range area = map(34_MiB);
    const Range huge = Range::at(align_up(area.begin, 2_MiB), 32_MiB);
    if (madvise(huge.pointer(), huge.size(), MADV_HUGEPAGE) != 0) skip("there are no huge pages");
    memset(huge.pointer(), 1, huge.size() / 2);
    limit_lockable_memory(8_MiB);
    const CachedRing ring;
    std::vector<pinmalloc_registration> held;
    for (Address byte = huge.begin + 1_MiB; byte < huge.end; byte += 2_MiB) {
        held.push_back(acquire(ring.cache, Range::at(byte, 1)));
    }
    for (const auto& hold : held) put(hold);
}

// Both rings get the number 0, each in its own thread. liburing uses that from version 2.4.
TEST(a_release_finds_the_right_ring_among_registered_descriptors) {
    CachedRing ring;
    if (io_uring_register_ring_fd(&ring.ring) != 1) skip("rings cannot be registered");
    const Range released = map(64_KiB);
    ring.transfer(released);
    on_another_thread([&] {
        CachedRing own;
        REQUIRE(io_uring_register_ring_fd(&own.ring) == 1);
        const Range kept = map(64_KiB);
        own.transfer(kept);
        munmap(released.pointer(), released.size());
        own.transfer(kept);
        REQUIRE(pinmalloc_cache_destroy(std::exchange(ring.cache, nullptr)) == 0);
        own.transfer(kept);
    });
}

TEST(a_ring_with_no_descriptor_is_refused) {
    io_uring ring = CachedRing().ring;
    ring.ring_fd = -1;
    expect_error(pinmalloc_cache_create_uring(&ring, nullptr) == nullptr, EINVAL, "no file desc");
}

TEST(a_child_leaves_its_parents_buffers_intact) {
    CachedRing ring;
    const Range range = map(64_KiB);
    ring.transfer(range);
    REQUIRE(0 == status_of_child([&] {
                expect_refusal(ring.cache, range, EPERM, "parent");
                CachedRing().transfer(range);
                munmap(range.pointer(), range.size());
                REQUIRE(pinmalloc_cache_destroy(ring.cache) == 0);
            }));
    ring.transfer(range);
    REQUIRE(ring.counter(PINMALLOC_CACHE_MISSES) == 1);
}

TEST(a_single_issuer_ring_drops_on_its_own_thread) {
    CachedRing ring({}, 1U << 12);  // IORING_SETUP_SINGLE_ISSUER, which liburing 2.2 lacks.
    const Range range = map(64_KiB);
    ring.transfer(range);
    on_another_thread([&] { map(range.size(), range.pointer()); });
    ring.transfer(range);
    REQUIRE(registrations(ring.cache) == 1);
}

TEST(inputs_may_be_on_read_only_pages) {
    struct Inputs {
        pinmalloc_backend backend;
        pinmalloc_cache_limits limits;
        io_uring ring;
        pinmalloc_registration hold;
    };
    CachedRing ring;
    REQUIRE(pinmalloc_cache_destroy(std::exchange(ring.cache, nullptr)) == 0);
    const Range page = map(page_size());
    auto& inputs = *pointer_to<Inputs>(page.begin);
    inputs = {{[](void*, void*, size_t, unsigned, pinmalloc_key*) { return 0; },
               [](void*, void*, size_t, pinmalloc_key) { return 0; }, nullptr, 0, 0},
              {},
              ring.ring,
              {}};
    mprotect(page.pointer(), page.size(), PROT_READ);
    pinmalloc_cache* own = pinmalloc_cache_create(&inputs.backend, &inputs.limits);
    ring.cache = pinmalloc_cache_create_uring(&inputs.ring, &inputs.limits);
    ring.transfer(map(64_KiB));

    mprotect(page.pointer(), page.size(), PROT_READ | PROT_WRITE);
    inputs.hold = acquire(own, page, 0);
    mprotect(page.pointer(), page.size(), PROT_READ);
    put(inputs.hold);
    use(own, page, 0);
    REQUIRE(pinmalloc_cache_destroy(own) == 0);
}
