// Ordinary patterns on which a guess of the heap would cost many times what glibc takes.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <set>
#include <utility>

#include "base/lockable.h"
#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/choices.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"
#include "tests/support/ring.h"

using namespace pinmalloc;
using namespace test;

TEST_WITH(stacks_stay_sparse_after_a_dense_phase, 4, 60) {
    const Bytes size = std::array{128_KiB, 1_MiB, 8_MiB, 8_MiB}[round];
    allocate_many(192_MiB, round == 3 ? 16_MiB : 1000);
    const Bytes before = resident_bytes();
    std::vector<char*> stacks(1_GiB / size / 2);
    for (char*& stack : stacks) (stack = allocate(size))[size - 1] = 1;
    ck_assert_uint_lt(resident_bytes() - before, 64_MiB + stacks.size() * 2 * page_size());
}

TEST(blocks_with_a_big_alignment_stay_sparse) {
    allocate_many(64_MiB, 1000);
    const Bytes before = resident_bytes();
    for (int i = 0; i < 400; ++i) *static_cast<char*>(hidden(aligned_alloc(2_MiB, 4_KiB))) = 1;
    ck_assert_uint_lt(resident_bytes() - before, 80_MiB);
}

TEST(released_pages_lose_the_huge_pages_that_a_dense_phase_earned) {
    std::vector<char*> blocks = allocate_many(256_MiB, 1_MiB);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
        if (i % 16 != 0) free(blocks[i]);
    }
    malloc_trim(0);
    const Bytes before = resident_bytes();
    for (int i = 0; i < 200; ++i) *allocate(1_MiB) = 1;
    ck_assert_uint_lt(resident_bytes() - before, 64_MiB);
}

TEST(a_zeroed_table_that_is_hardly_used_stays_sparse_after_a_dense_phase) {
    for (int i = 0; i < 5; ++i) free(allocate_filled(128_MiB));
    for (int i = 0; i < 8; ++i) {
        char* table = zeroed(128_MiB);
        REQUIRE(table[0] == 0 && table[50_MiB] == 0 && table[128_MiB - 1] == 0);
        table[50_MiB] = 1;
        if (i >= 4) ck_assert_uint_lt(resident_bytes(), 64_MiB);
        free(table);
    }
}

TEST_WITH(a_sparse_block_keeps_its_contents_and_stays_sparse_when_it_moves, 2, 60) {
    forbid_huge_pages();
    constexpr Bytes size = 24_MiB;
    char* block = zeroed(size);
    const char* in_the_way = allocate(8_MiB);
    if (round == 1) free(allocate_filled(31_MiB, 7));  // Where it will move to.
    const std::array<Bytes, 5> places{0, 4095, 8_MiB - 1, 17_MiB + 5, size - 1};
    for (const Bytes place : places) block[place] = 1;
    const Bytes before = resident_bytes();
    const Address old_address = address_of(block);
    block = resize(block, size + 4_MiB);
    REQUIRE(address_of(block) != old_address && address_of(in_the_way) > old_address);
    ck_assert_uint_lt(resident_bytes(), before + 2_MiB);
    for (const Bytes place : places) REQUIRE(std::exchange(block[place], 0) == 1);
    REQUIRE(all_bytes_are(0, block, size));
}

TEST(a_block_that_is_cut_down_gives_up_the_rest) {
    for (const Bytes kept : {40_KiB, 100_KiB, 720_KiB}) {
        ck_assert_uint_le(malloc_usable_size(resize(allocate(1_MiB), kept)), kept + kept / 4);
    }
}

TEST(a_block_that_has_grown_gives_up_its_room_when_it_is_cut_to_size) {
    char* block = allocate(2_MiB);
    allocate(2_MiB);
    block = resize(block, 2_MiB + 100_KiB);
    ck_assert_uint_ge(malloc_usable_size(block), 2_MiB + 200_KiB);
    ck_assert_uint_lt(malloc_usable_size(resize(block, 1800_KiB)), 1900_KiB);
}

TEST(a_growing_block_fills_a_limited_address_space_among_other_blocks) {
    forbid_huge_pages();
    limit_address_space(virtual_bytes() + 512_MiB);
    char* block = allocate(300_MiB);
    for (Bytes size = 300_MiB; size < 460_MiB; size += 4_MiB) {
        allocate(200_KiB);
        block = resize(block, size);
    }
}

TEST(thousands_of_holes_give_their_address_space_to_one_block) {
    forbid_huge_pages();
    std::vector<char*> blocks(4000);
    limit_address_space(virtual_bytes() + 640_MiB);
    for (char*& block : blocks) block = allocate(120_KiB);
    for (std::size_t i = 0; i < blocks.size(); i += 2) free(blocks[i]);
    allocate(360_MiB);
}

TEST(a_heap_that_is_larger_than_the_machine_can_fork_but_a_block_cannot_be) {
    forbid_huge_pages();
    struct sysinfo machine {};
    REQUIRE(sysinfo(&machine) == 0);
    const Bytes total = (machine.totalram + machine.totalswap) * machine.mem_unit;
    for (int i = 0; i < 5; ++i) {
        if (hidden(malloc(total / 4)) == nullptr) skip("overcommit is strict here");
    }
    REQUIRE(status_of_child([] {}) == 0);
    const void* mapping = mmap(nullptr, 2 * total, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE((hidden(malloc(2 * total)) == nullptr) == (mapping == MAP_FAILED));
}

TEST(under_mlockall_memory_goes_back_and_reports_end) {
    if (lockable_bytes() < 1_GiB) skip("too little memory can be locked");
    const Recorder recorder;
    REQUIRE(mlockall(MCL_FUTURE) == 0);
    const Bytes before = resident_bytes();
    std::vector<char*> blocks = allocate_many(128_MiB, 512_KiB);
    ck_assert_uint_lt(resident_bytes() - before, 140_MiB);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
        if (i % 16 != 0) free(blocks[i]);
    }
    malloc_trim(0);
    const std::size_t reports = recorder.count();
    REQUIRE(malloc_trim(0) == 0 && recorder.count() == reports);
    ck_assert_uint_lt(resident_bytes() - before, 16_MiB);  // Last, since it allocates.
}

TEST(an_ordinary_users_ring_is_not_charged_for_huge_pages) {
    become_an_ordinary_user();
    for (int i = 0; i < 12; ++i) {
        const std::vector<char*> blocks = allocate_many(4_MiB, i % 2 == 0 ? 2000 : 4_MiB);
        const Bytes before = pinned_bytes();
        ring::pin(Range::at(blocks.back() + 1000, 1).whole_pages());
        ck_assert_uint_lt(pinned_bytes() - before, 1_MiB);
    }
}

TEST(the_heap_makes_no_call_that_systemd_forbids_a_service) {
    forbid(SYS_mincore, SECCOMP_RET_KILL_PROCESS);
    forbid(SYS_pkey_mprotect, SECCOMP_RET_KILL_PROCESS);
    allocate_many(32_MiB, 1000);
    void* stack = valloc(256_KiB);
    REQUIRE(mprotect(stack, page_size(), PROT_NONE) == 0);
    free(stack);
    allocate_filled(256_KiB);
    free(resize(zeroed(16_MiB), 64_MiB));
}

TEST_WITH(a_steady_pool_of_aligned_buffers_causes_no_release, 3, 60) {
    forbid_huge_pages();
    const auto [size, alignment] = std::array{std::pair{2_MiB, 2_MiB}, std::pair{96_KiB, 1_MiB},
                                              std::pair{6_MiB, 4_MiB}}[round];
    std::vector<void*> pool(200);
    for (void*& buffer : pool) buffer = aligned_alloc(alignment, size);
    const Recorder recorder;
    Choices choices(round);
    for (int step = 0; step < 5000; ++step) {
        void*& buffer = pool[choices.below(pool.size())];
        free(buffer);
        buffer = aligned_alloc(alignment, size);
    }
    REQUIRE(recorder.count() == 0);
}

TEST(equal_buffers_begin_in_different_cache_sets) {
    for (const Bytes size : {Bytes{100'000}, 128_KiB, 1_MiB, 8_MiB}) {
        std::set<Address> sets;
        for (int i = 0; i < 32; ++i) sets.insert(address_of(allocate(size)) % 4_KiB / 64);
        ck_assert_uint_ge(sets.size(), 12);
    }
}

TEST(untouched_blocks_of_a_few_mebibytes_stay_so_when_they_move) {
    forbid_huge_pages();
    std::vector<char*> blocks(100);
    for (char*& block : blocks) *(block = allocate(2_MiB)) = 1;
    for (char*& block : blocks) REQUIRE(*(block = resize(block, 3_MiB)) == 1);
    ck_assert_uint_lt(resident_bytes(), 32_MiB);
}

TEST(nothing_leaks_where_the_program_has_stopped_all_releases) {
    stop_all_releases();
    const Recorder recorder;
    for (int i = 0; i < 8; ++i) {
        free(memset(zeroed(40_MiB), 0, 40_MiB));
        void* block = valloc(8_MiB);
        syscall(SYS_mbind, block, 8_MiB, 0, nullptr, 0, 0);
        free(block);
    }
    REQUIRE(recorder.count() == 0);
    ck_assert_uint_lt(pinmalloc_counter(PINMALLOC_MAPPED_BYTES), 96_MiB);
}

TEST(big_blocks_that_come_and_go_under_a_limit_leave_no_address_space_behind) {
    forbid_huge_pages();
    const Bytes before = virtual_bytes();
    limit_address_space(before + 4_GiB);
    Choices choices(0);
    for (int i = 0; i < 200; ++i) {
        char* block = allocate(300_MiB + choices.below(400) * 1_MiB);
        allocate(150_KiB);
        free(block);
    }
    malloc_trim(0);
    ck_assert_uint_lt(virtual_bytes() - before, 160_MiB);
}
