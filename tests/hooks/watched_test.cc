// Which memory a cache may keep registered, and the record of mappings behind the answer.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/shm.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include <climits>
#include <random>

#include "hooks/calls/address_map.h"
#include "runtime/private_table.h"
#include "tests/hooks/fixtures.h"
#include "tests/support/blocks.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace test;
using pinmalloc::Address;
using pinmalloc::kernel;
using pinmalloc::operator""_GiB;

namespace {

bool watched(const void* address, Bytes size = 1) {
    return pinmalloc::libpinmalloc.is_watched(Range::at(address, size));
}

char* map_at(char* address, Bytes size, int flags, int file = -1, off_t offset = 0) {
    REQUIRE(mmap(address, size, read_write, flags | MAP_FIXED, file, offset) == address);
    return address;
}

char* map_unseen(void* address, int flags = 0) {
    return pinmalloc::pointer_to<char>(
        kernel(SYS_mmap, address, one_page, read_write, anonymous | flags, -1, 0));
}

int punch(int file, Bytes offset, Bytes length) {
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
}

bool in_child(bool (*test)()) {
    const pid_t child = fork();
    if (child == 0) _exit(test() ? 0 : 1);
    int status = 0;
    return waitpid(child, &status, 0) == child && status == 0;
}

struct ScarceMemory {
    static inline std::atomic<long> nodes_left{LONG_MAX};

    template <typename T>
    static T* make() {
        return nodes_left-- > 0 ? new T : nullptr;
    }
};
constexpr Address in_doubt = 100;
using Map = pinmalloc::hooks::AddressMap<ScarceMemory>;

}  // namespace

// The pages straddle a boundary of every level. The last round runs out of memory.
TEST_WITH(the_address_map_agrees_with_an_array, 4, 60) {
    constexpr Bytes count = 20'000;
    constexpr Address base = (Address{1} << 54) - count / 2 * 4_KiB;
    static Map map(in_doubt);
    std::vector<Address> model(count);
    std::mt19937 random(round);
    if (round == 3) ScarceMemory::nodes_left = 100;
    Bytes in_use = 0;
    for (int step = 0; step < 1500; ++step) {
        const Bytes first = random() % count;
        const Bytes length = random() % std::min<Bytes>(count - first, 2 << random() % 15) + 1;
        const Address value = round == 0 ? random() % 4 * 2 : random() % 2 * (2 * step + 102);
        const bool exact = map.assign(Range::at(base + first * 4_KiB, length * 4_KiB), value,
                                      [&](Address /*old*/, Bytes size) { in_use -= size; });
        REQUIRE(exact || round == 3);
        for (Bytes i = first; i < first + length; ++i) {
            in_use += value != 0 && model[i] != value ? 4_KiB : 0;
            model[i] = value;
        }
        Address next = base;
        Address last = 1;
        map.for_each(Range::at(base, count * 4_KiB), [&](Range run, Address found) {
            REQUIRE(run.begin == next && found != last);
            for (last = found; next < run.end; next += 4_KiB) {
                REQUIRE(found == model[(next - base) / 4_KiB] || (round == 3 && found == in_doubt));
            }
        });
        REQUIRE(next == base + count * 4_KiB);
    }
    // Equal values are displaced only where nodes are merged, so round 0 cannot count them.
    if (round == 0) return;
    REQUIRE(round == 3 ? ScarceMemory::nodes_left < 0
                       : in_use == (count - std::count(model.begin(), model.end(), 0)) * 4_KiB);
}

TEST(threads_that_split_the_same_entries_lose_nothing) {
    static Map map(in_doubt);
    constexpr Bytes places = 20'000;
    const auto fill = [](Address own) {
        for (Address at = 0; at < places * 1_MiB; at += 1_MiB)
            map.assign(Range::at(at + own * 4_KiB, 4_KiB), own, [](Address, Bytes) {});
    };
    std::thread other(fill, 2);
    fill(4);
    other.join();
    Bytes found = 0;
    map.for_each(pinmalloc::everywhere, [&](Range run, Address value) {
        found += value != 0 && run.size() == 4_KiB && run.begin % 1_MiB == value * 4_KiB;
    });
    REQUIRE(found == 2 * places);
}

TEST(the_heap_static_data_and_the_main_stack_are_watched) {
    static std::array<char, 1_MiB> data;
    std::array<char, 1_MiB> local;
    const Recorder log;
    REQUIRE(watched(allocate(100), 100) && watched(allocate(40_MiB), 40_MiB));
    REQUIRE(watched(data.data(), data.size()) && watched(hidden(local.data()), local.size()));
    REQUIRE(!watched(nullptr) && !watched("read-only") && !watched(local.data(), 1_GiB));
}

TEST(a_file_over_static_data_is_not_watched_even_if_it_came_before_any_handler) {
    static std::array<char, 1_MiB> data;
    auto* page =
        pinmalloc::pointer_to<char>(pinmalloc::align_up(pinmalloc::address_of(&data), one_page));
    map_at(page, one_page, MAP_SHARED, file_of(one_page));
    const Recorder log;
    REQUIRE(!watched(page) && watched(page + one_page));
}

TEST(only_private_anonymous_mappings_that_were_seen_made_are_watched) {
    char* pages = map(3 * one_page);
    REQUIRE(watched(pages, 3 * one_page) && watched(map(1_GiB, anonymous | MAP_NORESERVE), 1_GiB));
    REQUIRE(madvise(pages, one_page, MADV_DONTNEED) == 0 && watched(pages));
    REQUIRE(munmap(pages + one_page, one_page) == 0);
    REQUIRE(map_unseen(pages + one_page, MAP_FIXED) == pages + one_page);
    REQUIRE(watched(pages) && !watched(pages, 3 * one_page) && !watched(map_unseen(nullptr)));
    REQUIRE(!watched(map(one_page, MAP_SHARED | MAP_ANONYMOUS)));
    REQUIRE(!watched(map(one_page, MAP_SHARED, file_of(one_page))));
    REQUIRE(!watched(map(one_page, MAP_PRIVATE, file_of(one_page))));
    REQUIRE(!watched(map(one_page, MAP_PRIVATE, open("/dev/zero", O_RDWR))));
}

TEST(a_reservation_is_watched_only_where_it_has_become_accessible) {
    auto* pages = static_cast<char*>(mmap(nullptr, 1_MiB, PROT_NONE, anonymous, -1, 0));
    REQUIRE(!watched(pages) && mprotect(pages, one_page, read_write) == 0);
    REQUIRE(watched(pages) && !watched(pages + one_page));
}

TEST(a_file_over_the_heap_is_not_watched_even_after_a_call_has_failed) {
    char* block = static_cast<char*>(valloc(1_MiB));
    const int file = file_of(one_page);
    map_at(block + one_page, one_page, MAP_SHARED, file);
    REQUIRE(watched(block) && !watched(block, 1_MiB));
    REQUIRE(mmap(block + one_page, one_page, read_write, MAP_SHARED | MAP_FIXED, 999, 0) ==
            MAP_FAILED);
    const Recorder log;
    REQUIRE(!watched(block + one_page) && ftruncate(file, 0) == 0 && log.count() == 1);
}

TEST(a_file_over_the_heap_is_still_known_after_its_munmap_has_failed) {
    const int file = file_of(one_page);
    char* page = map_at(static_cast<char*>(valloc(1_MiB)), one_page, MAP_SHARED, file);
    Recorder log;
    forbid(SYS_munmap, SECCOMP_RET_ERRNO | ENOMEM);
    REQUIRE(munmap(page, one_page) == -1 && errno == ENOMEM && !watched(page));
    log.clear();
    REQUIRE(ftruncate(file, 0) == 0 && log.count() == 1);
}

TEST(what_mremap_moves_keeps_its_kind) {
    const int file = file_of(4 * one_page);
    for (char* from :
         {map(one_page), map(one_page, MAP_SHARED, file, one_page), map_unseen(nullptr)}) {
        const bool before = watched(from);
        char* to = map(2 * one_page);
        REQUIRE(mremap(from, one_page, 2 * one_page, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
        REQUIRE(watched(to, 2 * one_page) == before && !watched(from));
    }
    const Recorder log;
    REQUIRE(punch(file, 2 * one_page, 2 * one_page) == 0 && log.bytes() == one_page);
}

TEST(the_break_is_watched_as_far_as_it_reaches) {
    char* start = static_cast<char*>(sbrk(3 * one_page));
    REQUIRE(watched(start + one_page, 2 * one_page) && brk(start) == 0 &&
            !watched(start + one_page));
    REQUIRE(brk(start + 3 * one_page) == 0 && watched(start + one_page, 2 * one_page));
}

TEST(a_segment_is_not_watched) { REQUIRE(!watched(attach_segment())); }

TEST(memory_is_unwatched_by_the_time_of_its_report) {
    static std::atomic<int> reports;
    const OnReport handler([](Range range) { reports += watched(range.pointer()) ? 100 : 1; });
    munmap(map(one_page), one_page);
    map_at(map(one_page), one_page, anonymous);
    on_another_thread([] {});
    REQUIRE(reports == 3);
}

// In round 1 it starts before anyone has subscribed.
TEST_WITH(a_threads_stack_is_watched_while_it_lives, 2, 60) {
    std::optional<Recorder> log;
    if (round == 0) log.emplace();
    static const char* stack = nullptr;
    on_another_thread([&] {
        std::array<char, 64_KiB> local;
        stack = hidden(local.data());
        if (round == 1) REQUIRE(watched(stack));
        on_another_thread(
            [] { REQUIRE(watched(stack, 64_KiB) && in_child([] { return !watched(stack); })); });
    });
    REQUIRE(!watched(stack));
}

TEST(a_thread_that_ends_without_memory_reports_its_stack) {
    std::optional<Recorder> log;
    Range stack;
    on_another_thread([&] {
        log.emplace();
        stack = Range::at(&errno, 1).hull(Range::at(__builtin_frame_address(0), 1));
        limit_address_space(virtual_bytes());
        for (Bytes size = 1_MiB; size >= 8; size -= size > 1_KiB ? size / 2 : 8) {
            while (hidden(malloc(size)) != nullptr) {
            }
        }
    });
    REQUIRE(log->covered(stack) && (pinmalloc_coverage() & PINMALLOC_SEES_LIBC) != 0);
}

TEST(a_plugins_data_is_watched_while_it_is_loaded) {
    void* plugin = open_library("lazy.so");
    const char* buffer = symbol<char>(plugin, "plugin_buffer");
    REQUIRE(watched(buffer, 256_KiB) && dlclose(plugin) == 0 && !watched(buffer));
    REQUIRE(!watched(symbol<char>(open_library("bare.so"), "plugin_buffer")));
}

TEST(nothing_is_watched_once_mappings_can_go_unseen) {
    forbid_writable_code();
    const Recorder log;
    symbol<void>(dlopen("libc.so.6", RTLD_LAZY), "munmap");
    REQUIRE(!watched(map(one_page)) && !watched(allocate(100)));
}

TEST(the_mappings_of_a_file_are_followed_through_every_change) {
    constexpr Bytes count = 300;
    const std::array<int, 2> files{file_of(count * one_page), file_of(count * one_page)};
    char* const place = map(count * one_page);
    std::array<long, count> model;  // The page of the first file, or -1.
    model.fill(-1);
    std::mt19937 random(1);
    Recorder log;
    for (int step = 0; step < 1000; ++step) {
        const Bytes first = random() % count;
        const Bytes length = random() % (count - first) / (1 + random() % 8) + 1;
        const Bytes offset = random() % (count - length + 1);
        const unsigned which = random() % 3;
        map_at(place + first * one_page, length * one_page, which < 2 ? MAP_SHARED : anonymous,
               which < 2 ? files[which] : -1, which < 2 ? offset * one_page : 0);
        for (Bytes i = 0; i < length; ++i) model[first + i] = which == 0 ? offset + i : -1;
        log.clear();
        const Range hole = Range::at(random() % count, 1 + random() % 50);
        REQUIRE(punch(files[0], hole.begin * one_page, hole.size() * one_page) == 0);
        for (Bytes i = 0; i < count; ++i)
            REQUIRE(log.touched(Range::at(place + i * one_page, 1)) == hole.contains(model[i]));
    }
}

TEST(a_file_that_is_mapped_during_a_cut_is_reported_by_its_end) {
    static const int file = file_of(one_page);
    static char* latecomer = nullptr;
    map(one_page, MAP_SHARED, file);
    const OnReport handler([](Range /*range*/) {
        if (latecomer == nullptr) latecomer = map(one_page, MAP_SHARED, file);
    });
    const Recorder log;
    REQUIRE(punch(file, 0, one_page) == 0 && log.covered(Range::at(latecomer, one_page)));
}

TEST(a_cut_in_a_file_on_a_disk_reports_all_that_its_folio_may_hold) {
    const int file = open(beside_program(".").c_str(), O_TMPFILE | O_RDWR, 0600);
    struct statfs status {};
    if (fstatfs(file, &status) != 0 || status.f_type == TMPFS_MAGIC)
        skip("the build is on no disk");
    REQUIRE(ftruncate(file, 1_MiB) == 0);
    char* pages = map(1_MiB, MAP_SHARED, file);
    const Recorder log;
    REQUIRE(ftruncate(file, 2 * one_page) == 0 && log.covered(Range::at(pages, 1_MiB)));
}

TEST(no_call_reads_the_list_of_mappings) {
    const int file = file_of(2 * one_page);
    char* pages = map(2 * one_page, MAP_SHARED, file);
    map(one_page, MAP_SHARED, file);
    void* attached = attach_segment();
    const Recorder log;
    forbid(SYS_openat, SECCOMP_RET_TRAP);
    REQUIRE(madvise(pages, one_page, MADV_REMOVE) == 0 && punch(file, 0, one_page) == 0);
    REQUIRE(ftruncate(file, one_page) == 0 && shmdt(attached) == 0 && log.count() == 6);
}
