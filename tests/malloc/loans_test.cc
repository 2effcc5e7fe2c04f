// What the heap retains beyond glibc must not raise the peak, and must come back.
#include <argz.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <optional>

#include "base/lockable.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;

namespace {

constexpr Bytes array_size = 96_MiB;

// Odd rounds have a handler.
struct Listener : std::optional<Recorder> {
    explicit Listener(int round) {
        if (round % 2 == 1) emplace();
    }
};

// Returns the resident bytes that show that the loan has ended.
Bytes hold_a_loan() {
    const Bytes level = resident_bytes() + array_size / 2;
    wait_until([&] {
        earn_a_loan(array_size);
        return resident_bytes() > level;
    });
    return level;
}

}  // namespace

TEST_WITH(one_array_at_a_time_takes_the_memory_of_one, 2, 60) {
    const Listener listener(round);
    const Bytes before = resident_bytes();
    for (const Bytes mib : {96, 96, 96, 100, 64, 104, 40, 108, 108}) {
        free(allocate_filled(mib * 1_MiB));
        allocate_filled(200_KiB);  // It lives on, and may cut the retained array short.
    }
    ck_assert_uint_lt(peak_bytes(), before + 108_MiB + 32_MiB);
}

TEST_WITH(small_blocks_and_a_retained_array_do_not_add_up, 2, 60) {
    const Listener listener(round);
    const Bytes before = resident_bytes();
    hold_a_loan();
    std::vector<char*> blocks = allocate_many(array_size, 2000);
    free_all(blocks);
    allocate_filled(array_size);
    ck_assert_uint_lt(peak_bytes(), before + array_size + 40_MiB);
}

TEST(what_libc_frees_goes_back_at_once_while_nobody_listens) {
    const Bytes before = resident_bytes();
    char* strings = allocate_filled(array_size);
    size_t length = 1;
    strings[0] = '\0';
    argz_delete(&strings, &length, strings);  // libc frees the vector with its last string.
    ck_assert_uint_lt(resident_bytes(), before + array_size / 2);
}

TEST_WITH(a_trickle_of_small_calls_ends_a_loan_and_no_array_lies_beside_its_rest, 2, 60) {
    const Listener listener(round);
    const Bytes before = resident_bytes();
    hold_a_loan();
    const Bytes with_loan = resident_bytes();
    wait_until([&] { return free(allocate(100)), resident_bytes() < with_loan - 16_MiB; });
    allocate_filled(array_size);
    ck_assert_uint_lt(peak_bytes(), before + array_size + 32_MiB);
}

TEST_WITH(a_loan_ends_before_the_process_waits_for_a_child, 5, 60) {
    const Bytes level = hold_a_loan();
    std::array<char*, 2> command{const_cast<char*>("true"), nullptr};
    pid_t child = 0;
    // NOLINTBEGIN: these calls are the subject.
    if (round == 0 && fork() == 0) _exit(0);
    if (round == 1 && vfork() == 0) _exit(0);
    if (round == 2) REQUIRE(system("true") == 0);
    if (round == 3) REQUIRE(popen("true", "r") != nullptr);
    // NOLINTEND
    if (round == 4) {
        REQUIRE(posix_spawnp(&child, "true", nullptr, nullptr, command.data(), environ) == 0);
        REQUIRE(waitpid(child, nullptr, 0) == child);
    }
    ck_assert_uint_lt(resident_bytes(), level);
}

// waitpid is async-signal-safe, and here a thread that the child lacks might hold the heap's locks.
TEST(waiting_in_a_child_that_ran_no_fork_handler_leaves_the_heap_alone) {
    on_another_thread([] {});
    const Bytes level = hold_a_loan();
    const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (child == 0) _exit(waitpid(-1, nullptr, 0) == -1 && resident_bytes() > level ? 0 : 1);
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    ck_assert_uint_lt(resident_bytes(), level);
}

TEST_WITH(a_loan_leaves_the_programs_own_mappings_room_under_a_ulimit, 2, 60) {
    const Bytes room = array_size + array_size / 2;
    const rlimit limit{virtual_bytes() + room, RLIM_INFINITY};
    REQUIRE(setrlimit(round == 0 ? RLIMIT_AS : RLIMIT_DATA, &limit) == 0);
    earn_a_loan(array_size);
    REQUIRE(mmap(nullptr, array_size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
            MAP_FAILED);
}

TEST(a_temporary_that_glibc_would_keep_is_kept_near_the_limit) {
    limit_address_space(virtual_bytes() + 160_MiB);
    allocate(100_MiB);
    Recorder recorder;
    earn_a_loan(24_MiB);
    recorder.clear();
    earn_a_loan(24_MiB);
    REQUIRE(recorder.count() == 0);
}

TEST_WITH(sparse_blocks_that_live_on_do_not_inherit_a_temporary_each, 4, 60) {
    const Listener listener(round);
    constexpr Bytes size = 40_MiB;
    const Bytes before = resident_bytes();
    for (int step = 0; step < 12; ++step) {
        free(allocate_filled(size));
        memset(round < 2 ? allocate(size) : zeroed(size), 1, size / 100);
    }
    ck_assert_uint_lt(peak_bytes(), before + 4 * size);
}

TEST_WITH(a_sparse_temporary_gathers_no_pages_round_after_round, 2, 60) {
    const Listener listener(round);
    const Bytes before = resident_bytes();
    for (Bytes turn = 0; turn < 64; ++turn) {
        char* table = allocate(array_size);
        touch(table + turn * 4_KiB, array_size - turn * 4_KiB, 256_KiB);
        free(table);
    }
    ck_assert_uint_lt(peak_bytes(), before + array_size / 2);
}

TEST_WITH(a_temporary_that_is_filled_with_zeros_is_dense_and_stays, 2, 60) {
    Recorder recorder;
    int quiet_turns = 0;
    for (int turn = 0; turn < 24; ++turn) {
        recorder.clear();
        free(memset(round == 0 ? allocate(48_MiB) : zeroed(48_MiB), 0, 48_MiB));
        quiet_turns += recorder.count() == 0 ? 1 : 0;
    }
    ck_assert_int_ge(quiet_turns, 16);
}

// The kernel could free none of it, and would need new pages when the rest is used again.
TEST(no_part_of_a_pinned_huge_page_is_released) {
    require_huge_pages();
    if (lockable_bytes() < 1_GiB) skip("no huge pages here");
    std::vector<char*> blocks = allocate_many(64_MiB, 256_KiB);
    const char* survivor = std::exchange(blocks[blocks.size() * 3 / 4], nullptr);
    const PinnedPage page(survivor);
    const Bytes before = resident_bytes();
    free_all(blocks);
    malloc_trim(0);
    ck_assert_uint_lt(resident_bytes(), before - 48_MiB);
    std::vector<unsigned char> is_resident(2_MiB / page_size());
    REQUIRE(mincore(pointer_to(align_down(address_of(survivor), 2_MiB)), 2_MiB,
                    is_resident.data()) == 0);
    REQUIRE(all_bytes_are(1, is_resident.data(), is_resident.size()));
}
