// What a hooked call reports, exactly, and what its caller sees; with pinmalloc linked.
#include <fcntl.h>
#include <mqueue.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <csetjmp>
#include <csignal>

#include "runtime/private_table.h"
#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/recorder.h"

using namespace test;
namespace hooks = pinmalloc::hooks;

namespace {

void expect_only(ReportLog& log, const void* address, Bytes size) {
    REQUIRE(log.count() == 1);
    REQUIRE(log[0] == Range::at(address, size));
    log.clear();
}

std::atomic<int> open_brackets;
std::atomic<int> most_open_brackets;

}  // namespace

TEST(calls_that_release_nothing_report_nothing) {
    char* pages = map(4 * one_page);
    const int file = file_of(2 * one_page);
    map(2 * one_page, MAP_SHARED, file);
    const Recorder log;
    REQUIRE(munmap(pages + 1, one_page) == -1 && errno == EINVAL);
    REQUIRE(munmap(pages, 0) == -1 && munmap(pages, SIZE_MAX) == -1);
    REQUIRE(madvise(pages + 1, one_page, MADV_DONTNEED) == -1 && errno == EINVAL);
    REQUIRE(madvise(pages, one_page, MADV_WILLNEED) == 0 && madvise(pages, 0, MADV_DONTNEED) == 0);
    REQUIRE(posix_madvise(pages, one_page, POSIX_MADV_DONTNEED) == 0);
    REQUIRE(mmap(pages, one_page, read_write, anonymous, -1, 0) != pages);
    REQUIRE(mmap(pages, one_page, read_write, anonymous | MAP_FIXED_NOREPLACE, -1, 0) != pages);
    REQUIRE(mremap(pages, one_page, one_page, MREMAP_MAYMOVE) == pages);
    REQUIRE(mremap(pages, one_page, 2 * one_page, 0) == MAP_FAILED && errno == ENOMEM);
    REQUIRE(mremap(pages, one_page, one_page, MREMAP_FIXED, pages + one_page) == MAP_FAILED);
    REQUIRE(shmdt(pages) == -1 && errno == EINVAL);
    REQUIRE(sbrk(one_page) != MAP_FAILED && brk(pinmalloc::pointer_to(one_page)) == 0);
    REQUIRE(ftruncate(file, one_page + 1) == 0 && ftruncate(file, 4 * one_page) == 0);
    REQUIRE(ftruncate(file, -1) == -1 && fallocate(file, 0, 0, one_page) == 0);
    REQUIRE(syscall(SYS_truncate, 1, 0) == -1 && errno == EFAULT);
    REQUIRE(syscall(hooks::sys_openat2, AT_FDCWD, "/", 1, 24) == -1);
    const long self = syscall(SYS_pidfd_open, getpid(), 0);
    REQUIRE(syscall(hooks::sys_process_madvise, self, 1, 1, MADV_DONTNEED, 0) == -1);
    REQUIRE(log.count() == 0);
}

TEST(reports_name_exactly_the_pages_that_go) {
    char* pages = map(8 * one_page);
    const int file = file_of(8 * one_page);
    char* window = map(4 * one_page, MAP_SHARED, file, 2 * one_page);
    Recorder log;
    madvise(pages, one_page + 1, MADV_FREE);
    expect_only(log, pages, 2 * one_page);
    mremap(pages, 8 * one_page, 5 * one_page + 1, 0);
    expect_only(log, pages + 6 * one_page, 2 * one_page);
    syscall(SYS_munmap, pages, 1);
    expect_only(log, pages, one_page);
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 3 * one_page);
    expect_only(log, window, one_page);
    REQUIRE(ftruncate(file, 4 * one_page + 1) == 0);
    expect_only(log, window + 3 * one_page, one_page);
}

TEST(every_mapping_of_a_file_is_reported_within_one_bracket) {
    const int file = file_of(one_page);
    for (int i = 0; i < 100; ++i) map(one_page, MAP_SHARED, file);
    const auto before = [](void*, size_t, void*) { most_open_brackets = ++open_brackets; };
    const auto after = [](void*, size_t, void*) { --open_brackets; };
    REQUIRE(pinmalloc_subscribe(before, after, nullptr) == 0);
    REQUIRE(ftruncate(file, 0) == 0);
    REQUIRE(most_open_brackets == 100 && open_brackets == 0);
}

TEST(a_file_is_not_forgotten_because_its_mapping_moves_during_a_search) {
    const int file = file_of(2 * one_page);
    constexpr Bytes count = 200;
    char* low = map(count * one_page);
    for (Bytes i = 1; i < count; i += 2) mprotect(low + i * one_page, one_page, PROT_NONE);
    std::array<char*, 2> places{low, low + (count - 1) * one_page};
    REQUIRE(mmap(low, one_page, read_write, MAP_SHARED | MAP_FIXED, file, 0) == low);
    static thread_local std::atomic<char*> heard;
    const OnReport handler([](Range range) { heard = static_cast<char*>(range.pointer()); });
    std::atomic<bool> stop{false};
    std::thread mover([&] {
        for (; !stop; std::swap(places[0], places[1])) {
            mremap(places[0], one_page, one_page, MREMAP_MAYMOVE | MREMAP_FIXED, places[1]);
        }
    });
    for (int i = 0; i < 2000; ++i) {
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, one_page, one_page);
    }
    stop = true;
    mover.join();
    REQUIRE(ftruncate(file, 0) == 0 && heard == places[0]);
}

TEST(a_handler_does_not_change_errno) {
    const OnReport handler([](Range /*range*/) { errno = EXDEV; });
    char* pages = map(one_page);
    errno = EDOM;
    REQUIRE(munmap(pages, one_page) == 0 && errno == EDOM);
    REQUIRE(madvise(pages, one_page, MADV_DONTNEED) == -1 && errno == ENOMEM);
}

// Round 1 repeats the call deeper in the stack, and round 2 through another entry.
TEST_WITH(a_call_that_a_longjmp_abandoned_is_reported_when_it_is_made_again, 3, 60) {
    static sigjmp_buf abandon;
    static char* const pages = map(one_page);
    static void (*const volatile discard)(Bytes) = [](Bytes depth) {
        hidden(alloca(depth));
        REQUIRE(madvise(pages, one_page, MADV_DONTNEED) == 0);
    };
    const Recorder log;
    signal(SIGSYS, [](int) { siglongjmp(abandon, 1); });
    forbid(SYS_madvise, SECCOMP_RET_TRAP);
    if (sigsetjmp(abandon, 1) == 0) discard(4_KiB);
    const size_t before = log.count();
    if (sigsetjmp(abandon, 1) == 0) {
        if (round < 2) discard(4_KiB << round);
        syscall(SYS_madvise, pages, one_page, MADV_DONTNEED);
    }
    REQUIRE(log.count() == before + 1);
}

TEST(common_calls_open_no_file) {
    const Recorder log;
    const int once_mapped = file_of(2 * one_page);
    munmap(map(one_page, MAP_SHARED, once_mapped), one_page);
    REQUIRE(ftruncate(once_mapped, one_page) == 0);
    forbid(SYS_openat, SECCOMP_RET_TRAP);
    char* pages = map(one_page, MAP_SHARED, file_of(one_page));
    REQUIRE(madvise(pages, one_page, MADV_DONTNEED) == 0 && munmap(pages, one_page) == 0);
    REQUIRE(ftruncate(file_of(one_page), 0) == 0 && ftruncate(once_mapped, 0) == 0);
}

TEST(without_proc_nothing_is_missed) {
    const int file = file_of(one_page);
    char* pages = map(one_page, MAP_SHARED, file);
    void* attached = attach_segment(3 * one_page);
    forbid(SYS_openat, SECCOMP_RET_ERRNO | ENOENT);
    Recorder log;
    REQUIRE(ftruncate(file, 0) == 0 && log.covered(Range::at(pages, one_page)));
    log.clear();
    REQUIRE(shmdt(attached) == 0 && log.covered(Range::at(attached, 3 * one_page)));
}

TEST(linked_it_needs_no_writable_code) {
    forbid_writable_code();
    REQUIRE((pinmalloc_coverage() & PINMALLOC_SEES_LIBC) != 0);
    ck_assert_msg(pinmalloc_self_test(pinmalloc_coverage()) == 0, "%s", pinmalloc_last_error());

    void* plugin = open_library("lazy.so", RTLD_LAZY | RTLD_DEEPBIND);
    char* pages = map(one_page);
    Recorder log;
    symbol<int(void*, size_t)>(plugin, "plugin_munmap")(pages, one_page);
    expect_only(log, pages, one_page);
}

TEST(coverage_drops_what_passes_us_where_libc_cannot_be_patched) {
    forbid_writable_code();
    const unsigned all = pinmalloc_coverage();
    sigevent event{};
    event.sigev_notify = SIGEV_NONE;
    REQUIRE(mq_notify(-1, &event) == -1 && pinmalloc_coverage() == all);
    event.sigev_notify = SIGEV_THREAD;
    REQUIRE(mq_notify(-1, &event) == -1);
    REQUIRE((all ^ pinmalloc_coverage()) == PINMALLOC_SEES_LIBC);
    symbol<void>(dlopen("libc.so.6", RTLD_LAZY), "munmap");
    REQUIRE((all ^ pinmalloc_coverage()) == (PINMALLOC_SEES_LIBC | PINMALLOC_SEES_MAPPINGS));
}

// In round 1 it is found only by the next dlsym, and in round 2 libc cannot be patched.
TEST_WITH(a_call_by_a_private_name_of_libc_is_reported_or_costs_the_flag, 3, 60) {
    if (round == 2) forbid_writable_code();
    Recorder log;
    auto* unmap = round == 0
                      ? symbol<int(void*, size_t)>(RTLD_DEFAULT, "__munmap")
                      : symbol<int(void*, size_t)>(open_library("private.so"), "plugin_munmap");
    REQUIRE(((pinmalloc_coverage() & PINMALLOC_SEES_MAPPINGS) == 0) == (round == 2));
    char* pages = map(one_page);
    REQUIRE(unmap(pages, one_page) == 0 && log.covered(Range::at(pages, one_page)));
}

// Tools that wrap dlsym find libc's own in these two ways.
TEST_WITH(what_libcs_own_dlsym_has_found_is_reported, 2, 60) {
    Recorder log;
    void* libc = dlopen("libc.so.6", RTLD_LAZY);
    void* look_up = round == 0 ? dlsym(libc, "dlsym") : nullptr;
    for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.34"}) {
        if (look_up == nullptr) look_up = dlvsym(RTLD_NEXT, "dlsym", version);
    }
    if (look_up == nullptr) skip("dlsym is not in libc");
    void* unmap = reinterpret_cast<decltype(&dlsym)>(look_up)(libc, "munmap");
    char* pages = map(one_page);
    reinterpret_cast<decltype(&munmap)>(unmap)(pages, one_page);
    expect_only(log, pages, one_page);
}

// In round 1 libc is patched too, so that each call comes by twice.
TEST_WITH(a_missed_munmap_is_made_up_for_when_its_addresses_are_mapped_again, 2, 60) {
    static ReportLog log;
    const auto after = [](void*, size_t, void*) {};
    REQUIRE(pinmalloc_subscribe(ReportLog::handler, after, &log) == 0);
    if (round == 1) symbol<void>(dlopen("libc.so.6", RTLD_LAZY), "munmap");
    const int file = file_of(one_page);
    for (const int flags : {anonymous, MAP_SHARED}) {
        char* pages = map(one_page);
        REQUIRE(log.count() == 0 && pinmalloc::kernel(SYS_munmap, pages, one_page) == 0);
        REQUIRE(mmap(pages, one_page, read_write, flags, file, 0) == pages);
        expect_only(log, pages, one_page);
        REQUIRE(munmap(pages, one_page) == 0);
        expect_only(log, pages, one_page);
    }
}

TEST(a_thread_that_ends_by_the_system_call_reports_its_stack) {
    static std::atomic<void*> frame;
    const Recorder log;
    std::thread([] { frame = __builtin_frame_address(0), syscall(SYS_exit, 0); }).join();
    REQUIRE(log.covered(Range::at(frame.load(), 1)));
}

// Every caller of free then looks like the replacement.
TEST(safe_moments_are_not_claimed_once_free_is_redirected) {
    static void* original = nullptr;
    const auto wrapper = +[](void* block) { reinterpret_cast<void (*)(void*)>(original)(block); };
    const unsigned all = pinmalloc_coverage();
    REQUIRE(pinmalloc_redirect("free", reinterpret_cast<void*>(wrapper), &original, nullptr) == 0);
    REQUIRE((all ^ pinmalloc_coverage()) == PINMALLOC_RULE_SAFE_MOMENTS);
}

TEST(the_self_test_fails_for_a_release_that_goes_unseen) {
    const auto unseen = +[](void* address, size_t length, int advice) {
        return static_cast<int>(pinmalloc::kernel(SYS_madvise, address, length, advice));
    };
    REQUIRE(pinmalloc_self_test(1U << 30) == -1 && errno == EINVAL);
    REQUIRE(pinmalloc_redirect("madvise", reinterpret_cast<void*>(unseen), nullptr, nullptr) == 0);
    REQUIRE(pinmalloc_self_test(PINMALLOC_SEES_MAPPINGS) == -1 && errno == ENOTSUP);
    ck_assert_str_eq(pinmalloc_last_error(), "madvise was not reported in time");
}

TEST(dlclose_reports_only_what_it_unloads) {
    void* plugin = open_library("lazy.so");
    const Range buffer = Range::at(symbol<char>(open_library("lazy.so"), "plugin_buffer"), 256_KiB);
    const Recorder log;
    REQUIRE(dlclose(plugin) == 0 && log.count() == 0);
    REQUIRE(dlclose(plugin) == 0 && log.count() == 1 && log.covered(buffer));
}

TEST(a_stack_that_the_program_supplied_is_not_reported) {
    char* stack = map(1_MiB);
    const Recorder log;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, 1_MiB);
    pthread_t thread{};
    void* result = nullptr;
    REQUIRE(pthread_create(&thread, &attributes, hidden<void*>, stack) == 0);
    REQUIRE(pthread_join(thread, &result) == 0 && result == stack);
    REQUIRE(!log.touched(Range::at(stack, 1_MiB)));
}

TEST(nor_is_a_block_that_it_supplied_to_a_timers_thread) {
    void* stack = valloc(1_MiB);
    const Recorder log;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, 1_MiB);
    const auto idle = [] {};
    run_notifying_thread(by_timer, idle, &attributes);
    REQUIRE(!log.touched(Range::at(stack, 1_MiB)));
}

TEST(an_interceptor_sees_each_call_once_and_may_change_it) {
    static std::atomic<int> calls;
    REQUIRE(pinmalloc::libpinmalloc.intercept([](const hooks::Call& call, hooks::Onward onward) {
        if (call.number != SYS_munmap) return onward(call);
        ++calls;
        return onward(hooks::Call::of(SYS_munmap, call.arguments[0], one_page));
    }) == 0);
    // Has libc patched too, so that the call comes by twice.
    symbol<void>(dlopen("libc.so.6", RTLD_LAZY), "munmap");
    char* pages = map(2 * one_page);
    Recorder log;
    calls = 0;
    REQUIRE(munmap(pages, 2 * one_page) == 0 && calls == 1);
    expect_only(log, pages, one_page);
    pages[one_page] = 1;
}
