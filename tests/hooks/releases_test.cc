// Each way to lose a page that is really pinned. loading_test.sh runs it under each way of loading
// pinmalloc, and beside each neighbour; by itself it loads pinmalloc late.
#include <aio.h>
#include <fcntl.h>
#include <iconv.h>
#include <malloc.h>
#include <mntent.h>
#include <mqueue.h>
#include <netdb.h>
#include <semaphore.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>

#include "hooks/calls/advice.h"
#include "hooks/calls/call.h"
#include "tests/hooks/fixtures.h"
#include "tests/hooks/listeners.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"

using namespace test;
namespace hooks = pinmalloc::hooks;

extern "C" void* __sbrk(intptr_t increment);
extern "C" int __open(const char* path, int flags, ...);

namespace {

// Four pages, of which the third is watched.
const Bytes size = 4 * one_page;

char* watched(void* pages) {
    watch(static_cast<char*>(pages) + 2 * one_page);
    return static_cast<char*>(pages);
}

int watched_file(int flags = MAP_SHARED) {
    const int file = file_of(size);
    watched(map(size, flags, file));
    return file;
}

std::string path_of(int file) { return "/proc/self/fd/" + std::to_string(file); }

void* attach(void* address, int flags) { return attach_segment(size, address, flags); }

// Needs no pool of huge pages, as long as nothing touches it.
char* untouched_huge_page() {
    void* huge = mmap(nullptr, 1, read_write, anonymous | MAP_HUGETLB | MAP_NORESERVE, -1, 0);
    if (huge == MAP_FAILED) skip("this kernel has no hugetlb pages");
    return static_cast<char*>(huge);
}

// Small pages, in a place where a huge one fits.
char* watched_place_of_huge_page() {
    char* place = untouched_huge_page();
    if (munmap(place, 2_MiB) != 0) skip("huge pages are larger than 2 MiB here");
    // All of the place, or something else could be mapped where the huge page is about to go.
    return watched(mmap(place, 2_MiB, read_write, anonymous | MAP_FIXED, -1, 0));
}

void attach_huge_segment(void* address) {
    const int segment = shmget(IPC_PRIVATE, 1, SHM_HUGETLB | SHM_NORESERVE | 0600);
    if (segment < 0) skip("hugetlb segments are not allowed");
    shmat(segment, address, SHM_REMAP);
    shmctl(segment, IPC_RMID, nullptr);
}

void rearrange(void* pages, Bytes length, size_t first_page) {
    if (remap_file_pages(pages, length, 0, first_page, 0) == 0) return;
    REQUIRE(errno == ENOSYS);
    skip("this kernel lacks remap_file_pages");
}

void need_advice(int advice) {
    if (pinmalloc::kernel(SYS_madvise, 0, 0, advice) != 0) skip("this kernel lacks the advice");
}

void need_fifth_argument_of_mremap() {
    if (started("ucx")) skip("UCX before 1.15 drops the fifth argument of mremap");
}

void unmap_with(int (*function)(void*, size_t)) {
    REQUIRE(function(watched(map(size)), size) == 0);
}

void unmap_in_plugin(int flags) {
    unmap_with(symbol<int(void*, size_t)>(open_library("lazy.so", flags), "plugin_munmap"));
}

void close_plugin(const char* name, int flags = RTLD_LAZY) {
    void* plugin = open_library(name, flags);
    watched(symbol<char>(plugin, "plugin_buffer"));
    REQUIRE(dlclose(plugin) == 0);
}

// libc unloads the module of a character set once a few others have been closed.
void unload_plugin_outside_dlclose() {
    std::vector<iconv_t> converters;
    for (const char* set : {"ISO-8859-5", "ISO-8859-7", "KOI8-U", "CP437", "CP1250"}) {
        converters.push_back(iconv_open("UTF-8", set));
        if (pinmalloc::to_word(converters.back()) == -1)
            skip("libc's character sets are not installed");
    }
    void* plugin = open_library("lazy.so");
    watched(symbol<char>(plugin, "plugin_buffer"));
    on_another_thread([&] {
        symbol<void()>(plugin, "plugin_outlive_dlclose")();
        REQUIRE(dlclose(plugin) == 0);
    });
    for (iconv_t converter : converters) iconv_close(converter);
}

int watch_own_stack(void* /*unused*/) {
    std::array<char, 512_KiB> buffer;
    watch(hidden(buffer.data()));
    return 0;
}

template <typename Request>
void end_notifying_thread(Request request) {
    run_notifying_thread(request, [] { watch_own_stack(nullptr); });
}

int by_queue(sigevent& event) {
    const std::string name = "/pinmalloc-test-" + std::to_string(getpid());
    const mqd_t queue = mq_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600, nullptr);
    mq_unlink(name.c_str());
    if (queue < 0 || mq_notify(queue, &event) != 0) skip("message queues are not available");
    return mq_send(queue, "", 0, 0);
}

// Reads or writes nothing.
aiocb* idle_request(const sigevent& event) {
    static aiocb request{};
    request.aio_fildes = file_of(0);
    request.aio_lio_opcode = LIO_READ;
    request.aio_sigevent = event;
    return &request;
}

int by_member_of_list(sigevent& event) {
    const std::array<aiocb*, 2> list{nullptr, idle_request(event)};
    return lio_listio(LIO_NOWAIT, list.data(), list.size(), nullptr);
}

int by_whole_list(sigevent& event) {
    sigevent none{};
    none.sigev_notify = SIGEV_NONE;
    aiocb* request = idle_request(none);
    return lio_listio(LIO_NOWAIT, &request, 1, &event);
}

int by_empty_look_up(sigevent& event) {
    gaicb* none = nullptr;
    return getaddrinfo_a(GAI_NOWAIT, &none, 1, &event);
}

template <typename Function>
Function* in_libc(const char* name) {
    return symbol<Function>(dlopen("libc.so.6", RTLD_LAZY), name);
}

// By the oldest version that the machine has.
void* versioned(const char* name) {
    for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17"}) {
        if (void* found = dlvsym(RTLD_DEFAULT, name, version)) return found;
    }
    skip("the versions of this machine's libc are not known");
}

void end_thread_of(decltype(thrd_create)* create) {
    thrd_t thread{};
    REQUIRE(create(&thread, watch_own_stack, nullptr) == thrd_success);
    REQUIRE(thrd_join(thread, nullptr) == thrd_success);
}

void free_and_trim(Bytes block_size, Bytes total) {
    std::vector<char*> blocks = allocate_many(total, block_size);
    watch(blocks[blocks.size() / 2] + block_size / 2);
    for (char* block : blocks) free(block);
    malloc_trim(0);
}

// The page must go, and be reported first.
#define RELEASE(name, ...) \
    TEST(name) {           \
        __VA_ARGS__;       \
        judge();           \
    }

}  // namespace

TEST(free_of_a_large_block) {
    char* block = allocate(one_off);
    watch(block + one_off / 2);
    free(block);
    malloc_trim(0);
    judge(true);
}

TEST(free_of_many_blocks) {
    free_and_trim(64_KiB, 4_MiB);
    judge(true);
}

TEST(free_of_many_blocks_on_a_thread) {
    on_another_thread([] { free_and_trim(64_KiB, 4_MiB); });
    judge(true);
}

TEST(realloc_that_shrinks) {
    char* block = allocate(one_off);
    watch(block + one_off / 2);
    REQUIRE(realloc(block, 1_MiB) != nullptr);
    malloc_trim(0);
    judge(true);
}

// clang-format off
RELEASE(munmap_of_a_part, REQUIRE(munmap(watched(map(size)) + 2 * one_page, 1) == 0))
RELEASE(munmap_by_syscall, REQUIRE(syscall(SYS_munmap, watched(map(size)), size) == 0))
RELEASE(munmap_from_dlsym, unmap_with(symbol<int(void*, size_t)>(RTLD_DEFAULT, "munmap")))
RELEASE(munmap_from_dlsym_in_libc, unmap_with(in_libc<int(void*, size_t)>("munmap")))
RELEASE(munmap_from_dlsym_without_start_files,
        unmap_with(symbol<decltype(&munmap)(const char*)>(open_library("bare.so"), "plugin_find")("munmap")))
RELEASE(munmap_from_dlvsym, unmap_with(reinterpret_cast<int (*)(void*, size_t)>(versioned("munmap"))))
RELEASE(munmap_in_a_plugin, unmap_in_plugin(RTLD_LAZY))
RELEASE(munmap_in_a_plugin_that_calls_its_own_wrapper,
        unmap_with(symbol<int(void*, size_t)>(open_library("wrapper.so"), "plugin_munmap")))
RELEASE(munmap_in_a_deeply_bound_plugin, unmap_in_plugin(RTLD_LAZY | RTLD_DEEPBIND))

RELEASE(mmap_over, (void)mmap(watched(map(size)), size, read_write, anonymous | MAP_FIXED, -1, 0))
RELEASE(mmap64_over, mmap64(watched(map(size)), size, read_write, anonymous | MAP_FIXED, -1, 0))

RELEASE(mremap_that_shrinks, mremap(watched(map(size)), size, 2 * one_page, 0))
RELEASE(mremap_that_moves, mremap(watched(map(size)), size - one_page, 4 * size, MREMAP_MAYMOVE))
RELEASE(mremap_onto, need_fifth_argument_of_mremap();
        mremap(map(size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, watched(map(size))))
RELEASE(mremap_that_leaves_the_range, need_fifth_argument_of_mremap();
        mremap(watched(map(size)), size, size, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr))

RELEASE(madvise_dontneed, madvise(watched(map(size)), size, MADV_DONTNEED))
RELEASE(madvise_remove, madvise(watched(map(size, MAP_SHARED | MAP_ANON)), size, MADV_REMOVE))
RELEASE(madvise_remove_through_another_mapping,
        madvise(map(one_page, MAP_SHARED, watched_file(), 2 * one_page), one_page, MADV_REMOVE))
RELEASE(madvise_dontneed_locked, need_advice(hooks::madv_dontneed_locked);
        madvise(watched(map(size, anonymous | MAP_LOCKED)), size, hooks::madv_dontneed_locked))
RELEASE(madvise_guard, need_advice(hooks::madv_guard_install);
        madvise(watched(map(size)), size, hooks::madv_guard_install))
RELEASE(posix_madvise_remove,
        posix_madvise(watched(map(size, MAP_SHARED | MAP_ANON)), size, MADV_REMOVE))

RELEASE(mmap_of_one_byte_of_a_hugetlb_file, char* place = watched_place_of_huge_page();
        (void)mmap(place, 1, PROT_NONE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, memfd_create("test", MFD_HUGETLB), 0))
RELEASE(mremap_of_one_byte_of_a_huge_page, need_fifth_argument_of_mremap(); char* huge = untouched_huge_page();
        mremap(huge, 1, 1, MREMAP_MAYMOVE | MREMAP_FIXED, watched_place_of_huge_page()))
RELEASE(shmat_of_a_hugetlb_segment_of_one_byte, attach_huge_segment(watched_place_of_huge_page()))

RELEASE(remap_file_pages_over, rearrange(watched(map(size, MAP_SHARED, file_of(2 * size))), size, 4))

RELEASE(shmdt_of_a_segment, shmdt(watched(attach(nullptr, 0))))
RELEASE(shmat_over, attach(watched(map(size)), SHM_REMAP))

RELEASE(ftruncate_of_a_file, REQUIRE(ftruncate(watched_file(), one_page + 1) == 0))
RELEASE(ftruncate64_under_a_private_mapping, REQUIRE(!ftruncate64(watched_file(MAP_PRIVATE), 0)))
RELEASE(ftruncate_by_syscall, syscall(SYS_ftruncate, watched_file(), 0))
RELEASE(truncate_of_a_path, REQUIRE(truncate(path_of(watched_file()).c_str(), 0) == 0))
RELEASE(open_that_truncates, open(path_of(watched_file()).c_str(), O_RDWR | O_TRUNC))
RELEASE(creat_from_dlsym_in_libc, in_libc<int(const char*, mode_t)>("creat")(path_of(watched_file()).c_str(), 0600))
RELEASE(creat_of_a_path, creat(path_of(watched_file()).c_str(), 0600))
RELEASE(fopen_for_writing, fopen(path_of(watched_file()).c_str(), "w"))
RELEASE(fopen_with_a_character_set, fopen(path_of(watched_file()).c_str(), "w,ccs=euc-jisx0213"))
RELEASE(open_by_its_second_name, __open(path_of(watched_file()).c_str(), O_RDWR | O_TRUNC))
RELEASE(setmntent_for_writing, setmntent(path_of(watched_file()).c_str(), "w"))
RELEASE(a_punched_hole,
        fallocate(watched_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2 * one_page, one_page))

RELEASE(dlclose_of_a_plugin, close_plugin("lazy.so"))
RELEASE(dlclose_of_a_deeply_bound_plugin, close_plugin("lazy.so", RTLD_LAZY | RTLD_DEEPBIND))
RELEASE(dlclose_of_a_plugin_without_start_files, close_plugin("bare.so"))
RELEASE(dlclose_of_a_plugin_linked_for_a_high_address, close_plugin("high.so"))
RELEASE(a_plugin_that_outlives_its_dlclose, unload_plugin_outside_dlclose())
RELEASE(the_end_of_a_thread, on_another_thread([] { watch_own_stack(nullptr); }))
RELEASE(the_end_of_a_c11_thread, end_thread_of(thrd_create))
RELEASE(the_end_of_a_thread_from_dlsym_in_libc,
        end_thread_of(symbol<decltype(thrd_create)>(dlopen("libpthread.so.0", RTLD_LAZY), "thrd_create")))
RELEASE(the_end_of_a_timers_thread, end_notifying_thread(by_timer))
RELEASE(the_end_of_a_queues_thread, end_notifying_thread(by_queue))
RELEASE(the_end_of_a_reads_thread, end_notifying_thread([](auto& event) { return aio_read(idle_request(event)); }))
RELEASE(the_end_of_a_writes_thread, end_notifying_thread([](auto& event) { return aio_write(idle_request(event)); }))
RELEASE(the_end_of_a_syncs_thread, end_notifying_thread([](auto& event) { return aio_fsync(O_SYNC, idle_request(event)); }))
RELEASE(the_end_of_a_list_members_thread, end_notifying_thread(by_member_of_list))
RELEASE(the_end_of_a_lists_thread, end_notifying_thread(by_whole_list))
RELEASE(the_end_of_a_look_ups_thread, end_notifying_thread(by_empty_look_up))
// clang-format on

TEST(mmap_of_one_byte_of_the_default_huge_page) {
    char* place = untouched_huge_page();
    Bytes huge = one_page;
    while (munmap(place, huge) != 0) huge *= 2;
    // All of the place, or the ring that pins the page could be mapped into the gap, and be lost.
    REQUIRE(mmap(place, huge, read_write, anonymous | MAP_FIXED, -1, 0) == place);
    watch(place + huge - one_page);
    REQUIRE(mmap(place, 1, PROT_NONE, anonymous | MAP_FIXED | MAP_HUGETLB | MAP_NORESERVE, -1, 0) ==
            place);
    judge();
}

TEST(madvise_remove_through_what_mremap_left_behind) {
    need_fifth_argument_of_mremap();
    char* pages = map(size, MAP_SHARED | MAP_ANONYMOUS);
    void* alias = mremap(pages, size, size, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr);
    if (alias == MAP_FAILED) skip("this kernel leaves no shared mapping behind");
    watched(alias);
    madvise(pages, size, MADV_REMOVE);
    judge();
}

TEST(madvise_remove_through_a_piece_that_has_grown) {
    char* pages = map(size, MAP_SHARED | MAP_ANONYMOUS);
    void* grown = mremap(pages, one_page, size, MREMAP_MAYMOVE);
    watched(pages);
    madvise(grown, size, MADV_REMOVE);
    judge();
}

TEST(madvise_remove_through_a_rearranged_page) {
    char* pages = map(size, MAP_SHARED | MAP_ANONYMOUS);
    rearrange(pages, one_page, 2);
    madvise(watched(pages), one_page, MADV_REMOVE);
    judge();
}

// Ours, or from glibc 2.43 on libc's.
TEST(openat2_that_truncates) {
    const std::array<std::uint64_t, 3> how{O_RDWR | O_TRUNC};
    const std::string path = path_of(watched_file());
    auto* function = reinterpret_cast<int (*)(int, const char*, const void*, size_t)>(
        dlsym(RTLD_DEFAULT, "openat2"));
    const long file = function != nullptr
                          ? function(AT_FDCWD, path.c_str(), &how, sizeof how)
                          : syscall(hooks::sys_openat2, AT_FDCWD, path.c_str(), &how, sizeof how);
    if (file < 0) skip("this kernel lacks openat2");
    judge();
}

TEST(process_madvise_with_many_ranges) {
    const long self = syscall(SYS_pidfd_open, getpid(), 0);
    if (pinmalloc::kernel(hooks::sys_process_madvise, self, 0, 0, MADV_DONTNEED, 0) != 0) {
        skip("this kernel's process_madvise does not discard");
    }
    std::array<iovec, 20> ranges{};
    for (iovec& range : ranges) range = {map(size), size};
    watched(ranges.back().iov_base);
    syscall(hooks::sys_process_madvise, self, ranges.data(), ranges.size(), MADV_DONTNEED, 0);
    judge();
}

// A first pin makes the allocations that pinning needs, while they cannot land above our pages.
TEST_WITH(a_lower_break, 2, 60) {
    free(allocate(64_KiB));
    watch(map(one_page));
    char* start = watched(sbrk(size));
    if (sbrk(0) != start + size) skip("the allocator has moved the break meanwhile");
    REQUIRE(round == 0 ? brk(start) == 0 : sbrk(-size) != MAP_FAILED);
    judge();
}

TEST(sbrk_by_its_second_name) {
    char* start = watched(sbrk(size));
    REQUIRE(__sbrk(-size) != MAP_FAILED);
    const Range lost = Range::at(start + 2 * one_page, 1).whole_pages();
    if (msync(lost.pointer(), one_page, MS_ASYNC) == 0)
        skip("pages above the break stay mapped here");
    judge();
}

TEST(sem_close_of_the_last_user) {
    const std::string name = "/pinmalloc-test-" + std::to_string(getpid());
    sem_t* semaphore = sem_open(name.c_str(), O_CREAT | O_EXCL, 0600, 0);
    if (semaphore == SEM_FAILED) skip("named semaphores are not available");
    sem_unlink(name.c_str());
    watch(reinterpret_cast<char*>(semaphore) + one_page / 2);
    REQUIRE(sem_close(semaphore) == 0);
    judge();
}

TEST(shm_open_that_truncates) {
    const std::string name = "/pinmalloc-test-" + std::to_string(getpid());
    const int file = shm_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600);
    if (file < 0) skip("POSIX shared memory is not available");
    REQUIRE(ftruncate(file, size) == 0);
    watched(map(size, MAP_SHARED, file));
    REQUIRE(shm_open(name.c_str(), O_RDWR | O_TRUNC, 0) >= 0);
    shm_unlink(name.c_str());
    judge();
}
