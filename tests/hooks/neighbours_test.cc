// The hooks must not hang or kill a program that works without them.
#include <fcntl.h>
#include <link.h>
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/recorder.h"

using namespace test;

// So does a thread that throws, before glibc 2.35.
TEST(a_child_does_not_wait_for_a_thread_that_was_walking_the_objects) {
    static std::atomic<int> stage{0};
    const Recorder log;
    open_library("lazy.so");
    std::thread walker([] {
        dl_iterate_phdr(
            [](dl_phdr_info*, size_t, void*) {
                stage = 1;
                wait_until([] { return stage == 2; });
                return 1;
            },
            nullptr);
    });
    wait_until([] { return stage == 1; });
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(10);
        free(allocate(one_off));
        _exit(dlsym(RTLD_DEFAULT, "puts") != nullptr ? 0 : 1);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    stage = 2;
    walker.join();
}

TEST_WITH(the_thread_that_reads_a_userfaultfd_does_not_wait_for_itself, 1, 20) {
    constexpr int user_mode_only = 1;
    int monitor = static_cast<int>(syscall(SYS_userfaultfd, user_mode_only));
    if (monitor < 0) monitor = static_cast<int>(syscall(SYS_userfaultfd, 0));
    uffdio_api api{UFFD_API, UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_UNMAP, 0};
    if (monitor < 0 || ioctl(monitor, UFFDIO_API, &api) != 0) skip("userfaultfd is not available");
    char* buffer = static_cast<char*>(valloc(one_off));
    char* signal = map(one_page);
    for (const Range range :
         {Range::at(buffer + one_off / 2, one_page), Range::at(signal, one_page)}) {
        uffdio_register wanted{{range.begin, range.size()}, UFFDIO_REGISTER_MODE_MISSING, 0};
        REQUIRE(ioctl(monitor, UFFDIO_REGISTER, &wanted) == 0);
    }
    std::thread reader([&] {
        uffd_msg event{};
        REQUIRE(read(monitor, &event, sizeof event) == sizeof event);
        free(buffer);
        malloc_trim(0);
        close(monitor);
    });
    REQUIRE(munmap(signal, one_page) == 0);
    reader.join();
    // Every other thread still releases.
    const Recorder log;
    malloc_trim(0);
    REQUIRE(log.bytes() >= one_off / 2);
}

TEST(the_self_test_stays_within_systemds_filter) {
    forbid(SYS_mincore, SECCOMP_RET_TRAP);
    ck_assert_msg(pinmalloc_self_test(pinmalloc_coverage()) == 0, "%s", pinmalloc_last_error());
}

TEST(a_cache_hears_before_pages_are_moved_to_another_node) {
    char* pages = map(4 * one_page);
    std::array<void*, 2> listed{pages + 2 * one_page, pages + one_page};
    std::array<int, 2> nodes{};
    std::array<int, 2> status{};
    Recorder log;
    syscall(SYS_mbind, pages, one_page, MPOL_DEFAULT, nullptr, 0L, 0L);
    syscall(SYS_move_pages, 0, 2L, listed.data(), nullptr, status.data(), 0L);
    REQUIRE(syscall(SYS_move_pages, 0, 2L, 8L, nodes.data(), status.data(), 0L) == -1);
    REQUIRE(log.count() == 0);
    syscall(SYS_mbind, pages, one_page, MPOL_DEFAULT, nullptr, 0L, long{MPOL_MF_MOVE});
    syscall(SYS_move_pages, 0, 2L, listed.data(), nodes.data(), status.data(), 0L);
    REQUIRE(log.covered(Range::at(pages, 3 * one_page)) && log.bytes() == 3 * one_page);
}
