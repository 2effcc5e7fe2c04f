// The hooks must not hang or kill a program that works without them.
#include <fcntl.h>
#include <link.h>
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <mqueue.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/recorder.h"

using namespace test;

// A tool's wrapper, which looks up what it wraps each time. pinmalloc calls it inside dlsym.
extern "C" int dladdr(const void* address, Dl_info* info) noexcept {
    return symbol<decltype(dladdr)>(RTLD_NEXT, "dladdr")(address, info);
}

namespace {

// Another thread stays inside dl_iterate_phdr for as long as this lives.
class Walker {
  public:
    Walker() {
        wait_until([&] { return stage_ == 1; });
    }
    ~Walker() { stage_ = 2; }

  private:
    static int stay(dl_phdr_info* /*info*/, size_t /*size*/, void* walker) {
        std::atomic<int>& stage = static_cast<Walker*>(walker)->stage_;
        stage = 1;
        wait_until([&] { return stage == 2; });
        return 1;
    }

    std::atomic<int> stage_{0};
    std::jthread thread_{[this] { dl_iterate_phdr(stay, this); }};
};

template <typename Work>
bool works_in_child(Work work) {
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(10);
        _exit(work() ? 0 : 1);
    }
    int status = 0;
    return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST(a_wrapper_may_call_dlsym_while_a_new_object_is_examined) {
    symbol<char>(open_library("lazy.so"), "plugin_buffer");
}

// So does a thread that throws, before glibc 2.35.
TEST(a_child_does_not_wait_for_a_thread_that_was_walking_the_objects) {
    const Recorder log;
    open_library("lazy.so");
    const Walker walker;
    REQUIRE(works_in_child([] {
        free(allocate(one_off));
        return dlsym(RTLD_DEFAULT, "puts") != nullptr;
    }));
}

TEST(dlsym_and_exit_do_not_wait_for_a_thread_that_is_walking_the_objects) {
    REQUIRE(works_in_child([] {
        const bool finds_without_lock = dlsym(RTLD_DEFAULT, "_dl_find_object") != nullptr;
        const Walker walker;
        symbol<void>(RTLD_DEFAULT, "puts");
        if (!finds_without_lock) _exit(0);
        symbol<void>(RTLD_NEXT, "munmap");
        exit(0);
        return false;
    }));
}

// dlclose holds the list's lock while it first unmaps an object, and then takes it off the list.
TEST(a_child_does_not_look_at_an_object_that_another_thread_was_unloading) {
    const Recorder log;
    void* plugin = open_library("lazy.so");
    Dl_info found{};
    REQUIRE(dladdr(symbol<char>(plugin, "plugin_buffer"), &found) != 0);
    REQUIRE(madvise(found.dli_fbase, one_page, MADV_DONTFORK) == 0);
    const Walker walker;
    static sigevent by_thread{};  // It has libc patched, which looks at every object.
    by_thread.sigev_notify = SIGEV_THREAD;
    REQUIRE(works_in_child([] { return mq_notify(-1, &by_thread) == -1; }));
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
