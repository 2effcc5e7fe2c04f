// What a program does to its own process must not matter to the heap, as it does not to glibc's.
#include <fcntl.h>
#include <sys/syscall.h>

#include "base/guards.h"
#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

constexpr Bytes table_size = 16_MiB;

bool is_table(const char* table, Bytes stride) {
    for (Bytes at = 0; at < table_size; at += 4_KiB) {
        if (table[at] != (at % stride == 0 ? 1 : 0)) return false;
    }
    return true;
}

// A heap is tempted to ask the kernel which pages of a sparse table need clearing or copying.
void use_sparse_tables() {
    for (int turn = 0; turn < 4; ++turn) {
        free(allocate_filled(table_size, 7));
        char* table = zeroed(table_size);
        touch(table, table_size, 1_MiB);
        char* in_the_way = allocate(table_size);
        table = resize(table, 4 * table_size);
        REQUIRE(is_table(table, 1_MiB));
        free(in_the_way);
        free(table);
    }
}

void expect_a_sparse_table_to_stay_so() {
    const Bytes before = resident_bytes();
    char* table = zeroed(128_MiB);
    touch(table, 128_MiB, 4_MiB);
    allocate(128_MiB);
    const long faults = page_faults();
    REQUIRE(resize(table, 512_MiB)[124_MiB] == 1);
    ck_assert_int_lt(page_faults() - faults, 128_MiB / 4_KiB / 8);  // Reading it would be slow.
    ck_assert_uint_lt(resident_bytes(), before + 32_MiB);
}

// Any other call kills the process.
void allow_only(std::initializer_list<unsigned> calls) {
    std::vector<sock_filter> rules{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const unsigned call : calls) {
        rules.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
        rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    }
    rules.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
    install_filter(rules);
}

void use_blocks_of_every_size() {
    for (const Bytes size : typical_sizes) {
        std::vector<char*> blocks = allocate_many(std::min(24_MiB, 4096 * size), size);
        free_all(blocks);
    }
    earn_a_loan(40_MiB);
    use_sparse_tables();
    malloc_trim(0);
}

}  // namespace

TEST(the_heap_keeps_no_descriptor) {
    const auto count_open = [] {
        return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
    };
    const auto before = count_open();
    earn_a_loan(40_MiB);
    use_sparse_tables();
    ck_assert_int_eq(count_open(), before);
}

TEST(descriptors_may_be_closed_and_reused_at_any_moment) {
    const int zeros = open("/dev/zero", O_RDONLY);
    const int lowest = dup(zeros);
    std::atomic<bool> done = false;
    on_threads(2, [&](unsigned number) {
        if (number == 0) {
            for (int turn = 0; turn < 3; ++turn) use_sparse_tables();
            return done.store(true);
        }
        while (!done) {
            for (int file = lowest; file < lowest + 3; ++file) dup2(zeros, file);
            for (int file = lowest; file < lowest + 3; ++file) close(file);
        }
    });
}

TEST(a_process_may_change_its_user) {
    use_sparse_tables();
    become_an_ordinary_user();
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);  // Which closes most of /proc/self to it.
    expect_a_sparse_table_to_stay_so();
    use_sparse_tables();
}

TEST(the_main_thread_may_leave) {
    const int status = status_of_child([] {
        std::thread([main = pthread_self()] {
            pthread_join(main, nullptr);
            expect_a_sparse_table_to_stay_so();
            use_sparse_tables();
            _exit(0);
        }).detach();
        syscall(SYS_exit, 0);
    });
    ck_assert_int_eq(status, 0);
}

// The child goes on with the call only once its parent's pages are gone.
TEST(a_signal_handler_may_fork_inside_realloc) {
    static volatile pid_t child = -1;
    signal(SIGALRM, [](int) {
        const KeepErrno keep_errno;
        child = raw_fork();
        if (child == 0) kill(getpid(), SIGSTOP);
    });
    for (useconds_t delay = 10; delay < 2000; delay += delay / 3) {
        char* table = zeroed(table_size);
        touch(table, table_size, 8_KiB);
        char* in_the_way = allocate(table_size);
        child = -1;
        ualarm(delay, 0);
        table = resize(table, 4 * table_size);
        wait_until([] { return child != -1; });
        const bool is_whole = is_table(table, 8_KiB);
        if (child == 0) _exit(is_whole ? 0 : 1);
        free(table);
        free(in_the_way);
        malloc_trim(0);
        int status = 0;
        REQUIRE(waitpid(child, &status, WUNTRACED) == child && kill(child, SIGCONT) == 0);
        REQUIRE(waitpid(child, &status, 0) == child && status == 0 && is_whole);
    }
}

TEST_WITH(a_filter_need_allow_only_what_glibcs_malloc_calls, 2, 60) {
    forbid(SYS_reboot, SECCOMP_RET_KILL_PROCESS);  // Skips the case, if need be.
    const int status = status_of_child([round] {
        allow_only({SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_futex,
                    SYS_clock_gettime, SYS_exit_group,
                    // These start and end a thread.
                    SYS_clone, SYS_clone3, SYS_set_robust_list, SYS_rseq, SYS_rt_sigaction,
                    SYS_rt_sigprocmask, SYS_exit});
        if (round == 0) return use_blocks_of_every_size();
        on_threads(3, [](unsigned) { use_blocks_of_every_size(); });
    });
    ck_assert_int_eq(status, 0);
}
