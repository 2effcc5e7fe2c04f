// The heap on real NUMA nodes and under a real cgroup's limit, where the system gives huge pages to
// all. node_test.sh runs this in a guest, whose processors 0 and 1 are on nodes 0 and 1.
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <fstream>
#include <string>

#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;

namespace {

// These cases change the system's settings.
void require_the_guest() {
    std::array<char, 64> name{};
    gethostname(name.data(), name.size() - 1);
    if (std::string(name.data()) != "guest") skip("this runs only in the guest");
}

void write(const std::string& path, const std::string& text) {
    REQUIRE((std::ofstream(path) << text << std::flush).good());
}

void move_to(int processor) {
    require_the_guest();
    cpu_set_t set{};
    CPU_SET(processor, &set);
    REQUIRE(sched_setaffinity(0, sizeof set, &set) == 0);
}

// Touches the pages, and returns how many of a hundred are on `node`.
Bytes percent_on(int node, char* begin, Bytes size) {
    Bytes seen = 0;
    Bytes there = 0;
    for (Bytes offset = 0; offset < size; offset += 20_KiB, ++seen) {
        begin[offset] = 1;
        int found = -1;
        REQUIRE(syscall(SYS_get_mempolicy, &found, nullptr, 0, begin + offset,
                        MPOL_F_NODE | MPOL_F_ADDR) == 0);
        there += found == node ? 1 : 0;
    }
    return 100 * there / seen;
}

Bytes use_a_buffer_on(int node, Bytes size) {
    char* buffer = allocate_filled(size);
    const Bytes percent = percent_on(node, buffer, size);
    free(buffer);
    return percent;
}

Bytes free_on_second_node() {
    std::ifstream file("/sys/devices/system/node/node1/meminfo");
    for (std::string word; file >> word && word != "MemFree:";) {
    }
    Bytes kib = 0;
    file >> kib;
    return kib * 1_KiB;
}

constexpr std::array<Bytes, 3> sizes{400_KiB, 12_MiB, 40_MiB};

}  // namespace

TEST_WITH(retained_pages_serve_threads_of_their_own_node, 3, 300) {
    for (int turn = 0; turn < 8; ++turn) {
        move_to(turn % 2);
        // A thread notices within so many frees that it has moved.
        for (int call = 0; call < 200; ++call) free(allocate(400_KiB));
        ck_assert_uint_ge(use_a_buffer_on(turn % 2, sizes[round]), 95);
    }
}

TEST_WITH(an_array_lies_where_its_parts_are_first_touched, 1, 300) {
    move_to(0);
    for (int i = 0; i < 4; ++i) use_a_buffer_on(0, 48_MiB);
    char* array = allocate(48_MiB);
    ck_assert_uint_ge(percent_on(0, array, 24_MiB), 90);
    move_to(1);
    ck_assert_uint_ge(percent_on(1, array + 24_MiB, 24_MiB), 90);
}

TEST_WITH(a_rank_that_registers_memory_on_one_node_keeps_its_big_buffer, 1, 300) {
    move_to(0);
    Recorder recorder;
    for (int i = 0; i < 4; ++i) use_a_buffer_on(0, 40_MiB);
    recorder.clear();
    for (int i = 0; i < 4; ++i) use_a_buffer_on(0, 40_MiB);
    REQUIRE(recorder.count() == 0);
}

TEST_WITH(a_threads_policy_is_honoured_and_ends_with_it, 3, 300) {
    move_to(0);
    const unsigned long second_node = 2;
    for (int i = 0; i < 3; ++i) use_a_buffer_on(0, sizes[round]);
    REQUIRE(syscall(SYS_set_mempolicy, MPOL_BIND, &second_node, 64) == 0);
    for (int i = 0; i < 3; ++i) ck_assert_uint_ge(use_a_buffer_on(1, sizes[round]), 95);
    on_another_thread([&] { ck_assert_uint_ge(use_a_buffer_on(1, sizes[round]), 95); });
    REQUIRE(syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0) == 0);
    ck_assert_uint_ge(use_a_buffer_on(0, sizes[round]), 95);
}

TEST_WITH(the_policy_of_a_block_does_not_reach_its_next_owner, 2, 300) {
    move_to(0);
    const unsigned long second_node = 2;
    char* block = static_cast<char*>(valloc(sizes[round]));
    REQUIRE(syscall(SYS_mbind, block, sizes[round], MPOL_BIND, &second_node, 64, 0) == 0);
    ck_assert_uint_ge(percent_on(1, block, sizes[round]), 95);
    free(block);
    ck_assert_uint_ge(use_a_buffer_on(0, sizes[round]), 95);
}

TEST_WITH(ranks_that_free_and_then_wait_stay_within_their_job, 1, 600) {
    move_to(0);
    const std::string root = "/sys/fs/cgroup";
    REQUIRE(mount("none", root.c_str(), "cgroup2", 0, nullptr) == 0);
    write(root + "/cgroup.subtree_control", "+memory");
    REQUIRE(mkdir((root + "/job").c_str(), 0755) == 0 &&
            mkdir((root + "/job/step").c_str(), 0755) == 0);
    write(root + "/job/memory.max", "128M");
    write(root + "/job/step/cgroup.procs", "0");
    // Each rank waits for the next one. Together they would need twice the limit.
    const auto rank = [](int number, const auto& next) -> void {
        alarm(0);  // The guest is slow.
        for (int i = 0; i < 4; ++i) {
            std::vector<char*> blocks = allocate_many(64_MiB, number % 2 == 0 ? 16_MiB : 1_MiB);
            free_all(blocks);
        }
        if (number < 3) ck_assert_int_eq(status_of_child([&] { next(number + 1, next); }), 0);
    };
    rank(0, rank);
}

// The machine has room for all that they would retain, but their node has not.
TEST_WITH(ranks_that_are_bound_to_one_node_keep_a_quarter_of_it_at_most, 1, 600) {
    move_to(0);
    const unsigned long second_node = 2;
    REQUIRE(syscall(SYS_set_mempolicy, MPOL_BIND, &second_node, 64) == 0);
    const Bytes room = free_on_second_node();
    const Recorder recorder;  // Or a rank would give its loan back when it forks.
    const auto rank = [&](int number, const auto& next) -> void {
        alarm(0);
        malloc_trim(0);  // What it shares with its parent.
        earn_a_loan(room / 9);
        ck_assert_uint_gt(free_on_second_node(), room * 2 / 3);
        if (number < 3) ck_assert_int_eq(status_of_child([&] { next(number + 1, next); }), 0);
    };
    rank(0, rank);
}

// Big ones get huge pages there, as under glibc.
TEST_WITH(small_stacks_stay_sparse_where_all_get_huge_pages, 1, 300) {
    require_the_guest();
    write("/sys/kernel/mm/transparent_hugepage/enabled", "always");
    const Bytes size = 256_KiB;
    const Bytes before = resident_bytes();
    std::vector<char*> stacks(2000);
    for (char*& stack : stacks) stack = allocate(size);
    for (char* stack : stacks) stack[size - 1] = 1;
    ck_assert_uint_lt(resident_bytes() - before, 64_MiB);
}
