// A program that runs on glibc's malloc, and loads pinmalloc with dlopen.
#include <sys/shm.h>
#include <sys/syscall.h>

#include "base/userfaultfd.h"
#include "elf/search_order.h"
#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/recorder.h"

using namespace test;

namespace {

int subscribe(void* library, pinmalloc_handler_t* handler, void* context) {
    return symbol<decltype(pinmalloc_subscribe)>(library, "pinmalloc_subscribe")(handler, nullptr,
                                                                                 context);
}

void expect_refusal(void* library, const char* cause) {
    ReportLog log;
    REQUIRE(subscribe(library, ReportLog::handler, &log) == -1 && errno == ENOTSUP);
    const char* reason = symbol<const char*()>(library, "pinmalloc_last_error")();
    ck_assert_msg(strstr(reason, cause) != nullptr, "the reason is: %s", reason);
    REQUIRE(strstr(reason, "link or preload") != nullptr);
    REQUIRE(munmap(map(one_page), one_page) == 0);
}

thread_local const void* volatile last_reported = nullptr;

void remember(void* address, size_t /*length*/, void* /*context*/) { last_reported = address; }

}  // namespace

TEST(the_requests_of_a_userfaultfd_are_seen) {
    REQUIRE(subscribe(open_pinmalloc(), remember, nullptr) == 0);
    const char* source = map(one_page);
    std::array<std::uint64_t, 5> move{0, pinmalloc::address_of(source), one_page};
    REQUIRE(ioctl(-1, pinmalloc::uffdio_move_request, move.data()) == -1);
    REQUIRE(last_reported == source);
}

TEST(memory_from_before_the_load_is_reported_in_time) {
    char* block = allocate(one_off);
    char* pages = map(one_page);
    const int file = file_of(one_page);
    std::array<PinnedPage, 3> pins{PinnedPage(block + one_off / 2), PinnedPage(pages),
                                   PinnedPage(map(one_page, MAP_SHARED, file))};
    static ReportLog log;
    REQUIRE(subscribe(open_pinmalloc(), ReportLog::handler, &log) == 0);
    for (PinnedPage& pin : pins) log.watch(pin);
    free(block);
    munmap(pages, one_page);
    REQUIRE(ftruncate(file, 0) == 0);
    log.clear();
    for (const PinnedPage& pin : pins) REQUIRE(pin.fate() == PinnedPage::Fate::in_time);
}

TEST_WITH(threads_that_run_the_code_while_it_is_patched_miss_nothing_afterwards, 10, 60) {
    std::atomic<bool> subscribed{false};
    std::atomic<int> running{0};
    const auto churn = [&] {
        ++running;
        for (int heard = 0; heard < 100;) {
            const bool must_hear = subscribed;
            char* pages = map(one_page);
            last_reported = nullptr;
            REQUIRE(syscall(SYS_getpid) == getpid() && munmap(pages, one_page) == 0);
            REQUIRE(!must_hear || last_reported == pages);
            heard += must_hear ? 1 : 0;
        }
    };
    std::array<std::thread, 3> threads{std::thread(churn), std::thread(churn), std::thread(churn)};
    wait_until([&] { return running == 3; });
    REQUIRE(subscribe(open_pinmalloc(), remember, nullptr) == 0);
    subscribed = true;
    for (std::thread& thread : threads) thread.join();
}

TEST(munmap_and_free_work_after_dlclose) {
    void* library = open_pinmalloc();
    REQUIRE(subscribe(library, remember, nullptr) == 0);
    REQUIRE(symbol<decltype(pinmalloc_unsubscribe)>(library, "pinmalloc_unsubscribe")(
                remember, nullptr) == 0);
    REQUIRE(dlclose(library) == 0);
    last_reported = nullptr;
    REQUIRE(munmap(map(one_page), one_page) == 0);
    free(allocate(one_off));
    on_another_thread(use_the_heap);
    REQUIRE(last_reported == nullptr);
}

TEST(errors_pass_through_the_patches) {
    REQUIRE(subscribe(open_pinmalloc(), remember, nullptr) == 0);
    // One page serves both calls: with 64 KiB pages, qemu-user may find no room for a second.
    char* page = map(one_page);
    REQUIRE(munmap(page + 1, one_page) == -1 && errno == EINVAL);
    REQUIRE(syscall(SYS_ftruncate, -1, 0) == -1 && errno == EBADF);
    REQUIRE(syscall(100'000) == -1 && errno == ENOSYS);
    errno = EDOM;
    REQUIRE(munmap(page, one_page) == 0 && errno == EDOM);
}

TEST(registration_fails_where_code_may_not_be_written) {
    void* library = open_pinmalloc();
    forbid_writable_code();
    expect_refusal(library, "may not write to its code");
}

TEST(registration_fails_without_proc) {
    void* library = open_pinmalloc();
    forbid(SYS_openat, SECCOMP_RET_ERRNO | ENOENT);
    expect_refusal(library, "/proc/self/maps");
}

TEST(registration_fails_where_a_function_is_not_recognised) {
    void* code = symbol<void>(RTLD_DEFAULT, "shmdt");
    const Range pages = Range::at(code, 16).whole_pages();
    if (mprotect(pages.pointer(), pages.size(), read_write | PROT_EXEC) != 0)
        skip("code is sealed");
    memset(code, 0xcc, 16);
    expect_refusal(open_pinmalloc(), "shmdt cannot be patched");
}

#ifdef __x86_64__
// As in Enterprise Linux 9.5's mmap. libc's shmdt is moved to such a place, in a function that
// this process does not call.
TEST(an_instruction_that_starts_on_the_last_byte_of_a_cache_line_is_patched) {
    const pinmalloc::elf::Object libc = pinmalloc::elf::libc_object();
    const pinmalloc::Address code = pinmalloc::align_up(libc.extent("glob").begin, 64) + 63;
    REQUIRE(libc.extent("glob").contains(Range::at(code, 8)));
    auto* shmdt_symbol = const_cast<ElfW(Sym)*>(libc.symbol("shmdt"));
    for (const Range pages : {Range::at(code, 8).whole_pages(),
                              Range::at(shmdt_symbol, sizeof *shmdt_symbol).whole_pages()}) {
        if (mprotect(pages.pointer(), pages.size(), read_write | PROT_EXEC) != 0)
            skip("code is sealed");
    }
    memcpy(pinmalloc::pointer_to(code), "\xb8\x43\0\0\0\x0f\x05\xc3",
           8);  // mov $SYS_shmdt,%eax; syscall; ret
    shmdt_symbol->st_value += code - libc.extent("shmdt").begin;
    shmdt_symbol->st_size = 8;
    void* attached = attach_segment();
    REQUIRE(subscribe(open_pinmalloc(), remember, nullptr) == 0);
    REQUIRE(reinterpret_cast<int (*)(void*)>(pinmalloc::pointer_to(code))(attached) == 0 &&
            last_reported == attached);
}
#endif

TEST(files_are_not_claimed_where_a_way_to_open_them_is_not_recognised) {
    void* code = symbol<void>(RTLD_DEFAULT, "creat");
    const Range pages = Range::at(code, 16).whole_pages();
    if (mprotect(pages.pointer(), pages.size(), read_write | PROT_EXEC) != 0)
        skip("code is sealed");
#ifdef __x86_64__
    memset(code, 0xc3, 1);  // ret
#else
    memcpy(code, "\x5f\x24\x03\xd5\xc0\x03\x5f\xd6", 8);  // bti c; ret
#endif
    const unsigned flags = symbol<unsigned()>(open_pinmalloc(), "pinmalloc_coverage")();
    REQUIRE((flags & (PINMALLOC_SEES_FILES | PINMALLOC_SEES_MAPPINGS)) == PINMALLOC_SEES_MAPPINGS);
}
