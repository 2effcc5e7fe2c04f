// Rules 1, 3, 5 and 6 of the handler contract: what the heap reports, and when.
#include <argz.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <deque>
#include <filesystem>
#include <random>
#include <string>

#include "base/raw_syscall.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;
using Fate = PinnedPage::Fate;

namespace {

// Pinned pages, and a handler that judges the reports of them.
class Pins {
  public:
    void add(const char* address) { recorder_.watch(pages_.emplace_back(address)); }

    // A block with pins from its first page to its last.
    char* pinned_block(Bytes size) {
        char* block = allocate(size);
        for (Bytes i = 0; i < 16; ++i) add(block + size / 16 * i);
        add(block + size - 1);
        return block;
    }

    size_t count(Fate fate) const { return std::ranges::count(pages_, fate, &PinnedPage::fate); }

    bool all_kept() const { return count(Fate::kept) == pages_.size(); }
    bool none_lost() const { return count(Fate::kept) + count(Fate::in_time) == pages_.size(); }
    bool went_in_time() const { return none_lost() && count(Fate::in_time) > pages_.size() / 2; }

  private:
    std::deque<PinnedPage> pages_;
    Recorder recorder_;
};

std::string plugin_path() {
    const char* build = getenv("top_builddir");
    return std::string(build ? build : ".") + "/tests/malloc/.libs/plugin.so";
}

// Leaves the heap with far more than it wants to retain, so that it releases at its first chance.
void leave_a_surplus(Pins& pins) {
    char* block = pins.pinned_block(one_off);
    pinmalloc_defer_begin();
    free(block);
    pinmalloc_defer_end();
}

// A surplus that has to go before 640 MiB can be had.
void leave_a_surplus_in_a_tight_space(Pins& pins) {
    limit_address_space(virtual_bytes() + 832_MiB);
    leave_a_surplus(pins);
}

}  // namespace

TEST(rule_1_free_reports_in_time) {
    Pins pins;
    free(pins.pinned_block(one_off));
    REQUIRE(pins.went_in_time());
}

TEST_WITH(rule_1_a_trim_reports_blocks_of_any_size_in_time, typical_sizes.size(), 60) {
    Pins pins;
    std::vector<char*> blocks = allocate_many(12_MiB, typical_sizes[round]);
    for (size_t i = 0; i < blocks.size(); i += 1 + blocks.size() / 64) pins.add(blocks[i]);
    free_all(blocks);
    malloc_trim(0);
    REQUIRE(pins.went_in_time());
}

// In round 1 a handler asks for all the free blocks there are.
TEST_WITH(rule_1_and_3_hold_for_the_pages_between_small_blocks_that_stay, 2, 60) {
    forbid_huge_pages();  // No part of a pinned one is released.
    Pins pins;
    std::vector<char*> blocks = allocate_many(2_MiB, 1_KiB);
    for (std::size_t i = 16; i < blocks.size(); i += 32) pins.add(blocks[i]);
    const Range middle{address_of(blocks[512]), address_of(blocks[1024])};
    for (std::size_t i = 0; i < blocks.size(); i += 32) blocks[i] = nullptr;
    free_all(blocks);
    const OnReport handler([&](Range range) {
        if (round == 0 || !range.overlaps(middle)) return;
        for (const char* block : allocate_many(2_MiB, 1_KiB))
            REQUIRE(!range.contains(address_of(block)));
    });
    malloc_trim(0);
    REQUIRE(round == 0 && page_size() == 4_KiB ? pins.went_in_time() : pins.none_lost());
}

TEST_WITH(rule_4_a_trim_spares_what_its_own_handlers_free, 2, 60) {
    const Bytes size = round == 0 ? 1_MiB : 40_KiB;
    std::vector<char*> small = allocate_many(1_MiB, 1_KiB);
    for (std::size_t i = 0; i < small.size(); ++i) {
        if (i % 32 != 0) free(small[i]);
    }
    std::vector<char*> blocks = allocate_many(40 * size, size);
    free(allocate_filled(4_MiB, 1));
    std::atomic<bool> has_freed = false;
    const OnReport handler([&](Range range) {
        const bool is_first = !has_freed.exchange(true);
        for (std::size_t i = 0; i < blocks.size(); i += 2) {
            REQUIRE(!range.overlaps(Range::at(blocks[i], size)));
            if (is_first) free(blocks[i]);
        }
    });
    REQUIRE(malloc_trim(0) == 1 && has_freed);
}

TEST(rule_1_a_shrinking_realloc_reports_in_time) {
    Pins pins;
    REQUIRE(realloc(pins.pinned_block(one_off), 1_MiB) != nullptr);
    REQUIRE(pins.went_in_time());
}

TEST_WITH(rule_1_a_realloc_that_moves_reports_in_time, 3, 60) {
    if (round == 0) forbid_huge_pages();
    const Bytes size = std::array{1_MiB, 16_MiB, 128_MiB}[round];
    Pins pins;
    char* block = pins.pinned_block(size);
    const Address old_address = address_of(block);
    for (Bytes grown = 2 * size; address_of(block) == old_address; grown *= 2) {
        allocate(size);  // Likely to stand in its way.
        block = static_cast<char*>(realloc(block, grown));
    }
    REQUIRE(block != nullptr && pins.none_lost());
    malloc_trim(0);
    REQUIRE(pins.went_in_time());
}

TEST(rule_1_what_exited_threads_leave_is_reported_in_time) {
    Pins pins;
    on_another_thread([&] {
        std::vector<char*> blocks = allocate_many(128_MiB, 2_KiB);
        for (size_t i = 0; i < blocks.size(); i += 512) pins.add(blocks[i]);
        pinmalloc_defer_begin();
        free_all(blocks);
        pinmalloc_defer_end();
    });
    REQUIRE(pins.none_lost());
    malloc_trim(0);
    REQUIRE(pins.went_in_time());
}

TEST(rule_1_a_handler_finds_the_contents_intact) {
    char* block = allocate_filled(4_MiB, 7);
    const Range pages = inner_pages(block, 4_MiB);
    std::atomic<Bytes> intact = 0;
    const OnReport handler([&](Range range) {
        const Range common = range.intersection(pages);
        if (all_bytes_are(7, common.pointer(), common.size())) intact += common.size();
    });
    free(block);
    malloc_trim(0);
    ck_assert_uint_eq(intact, pages.size());
}

TEST_WITH(rule_1_reports_are_whole_pages_that_hold_no_live_block, 3, 60) {
    static std::array<Range, 1000> live;
    std::atomic<int> reports = 0;
    const OnReport handler([&](Range range) {
        ++reports;
        REQUIRE(!range.empty() && range == range.whole_pages());
        for (const Range block : live) REQUIRE(!range.overlaps(block));
    });
    std::mt19937 random(round);
    for (int step = 1; step <= 20'000; ++step) {
        Range& slot = live[random() % live.size()];
        const Bytes size = 1 + random() % (Bytes{16} << random() % 18);
        void* block = std::exchange(slot, {}).pointer();
        if (random() % 4 != 0) free(std::exchange(block, nullptr));
        block = block == nullptr ? memalign(16 << random() % 10, size) : realloc(block, size);
        slot = Range::at(block, size);
        if (step % 500 == 0) malloc_trim(0);
    }
    ck_assert_int_ge(reports, 40);
}

TEST(rule_3_nobody_is_handed_a_range_that_is_being_released) {
    std::atomic<int> reports = 0;
    const auto allocate_outside = [](Range going) {
        for (const Bytes size : {Bytes{64}, 20_KiB, 1_MiB, one_off / 2, one_off}) {
            REQUIRE(!going.overlaps(Range::at(allocate(size), size)));
        }
    };
    const OnReport handler([&](Range going) {
        if (reports++ > 0) return;
        allocate_outside(going);
        on_another_thread([&] { allocate_outside(going); });
    });
    free(allocate(one_off));
    REQUIRE(reports > 0);
}

TEST_WITH(rule_3_the_second_function_follows_the_release_even_a_failed_one, 2, 60) {
    static ReportLog before;
    static ReportLog after;
    char* block = allocate_filled(1_MiB);
    PinnedPage pinned(block + 512_KiB);
    // The kernel refuses to discard a locked page, and the heap does not see this call.
    const bool fails = round == 1;
    if (fails) REQUIRE(raw_syscall(SYS_mlock, pinned.range().begin, page_size()) == 0);
    after.watch(pinned);
    REQUIRE(pinmalloc_subscribe([](void* address, size_t length,
                                   void*) { before.record(Range::at(address, length)); },
                                ReportLog::handler, &after) == 0);
    free(block);
    malloc_trim(0);
    REQUIRE(before.covered(pinned.range()) && after.count() == before.count());
    for (size_t i = 0; i < before.count(); ++i) REQUIRE(after[i] == before[i]);
    REQUIRE(pinned.fate() == Fate::late || (fails && pinned.fate() == Fate::kept));
}

TEST(rule_5_an_allocation_reports_nothing) {
    Pins pins;
    leave_a_surplus(pins);
    const Recorder recorder;
    for (Bytes size = 1; size <= 2 * one_off; size *= 2) {
        REQUIRE(malloc(size) && memalign(64_KiB, size) && realloc(nullptr, size));
        REQUIRE(operator new(size, std::nothrow) && calloc(1, std::min(size, 8_MiB)));
    }
    REQUIRE(recorder.count() == 0 && pins.all_kept());
}

TEST(rule_5_except_as_the_last_resort) {
    Pins pins;
    leave_a_surplus_in_a_tight_space(pins);
    REQUIRE(malloc(640_MiB) != nullptr);
    REQUIRE(pins.went_in_time());
}

TEST_WITH(rule_5_a_free_or_realloc_by_libc_reports_nothing, 2, 60) {
    Pins pins;
    // A vector of strings, which libc frees with its last string and resizes to add one.
    char* strings = pins.pinned_block(one_off);
    size_t length = 1;
    strings[0] = '\0';
    const Recorder recorder;
    if (round == 0) argz_delete(&strings, &length, strings);
    if (round == 1) REQUIRE(argz_add(&strings, &length, "more") == 0);
    REQUIRE(recorder.count() == 0 && pins.all_kept());
    free(allocate(1_MiB));
    REQUIRE(pins.went_in_time());
}

TEST(rule_5_a_free_by_the_loader_reports_nothing) {
    const std::string path = plugin_path();
    // The loader frees the thread-local storage of each load when that of the next one is used.
    const auto use_plugin = [&] {
        void* plugin = dlopen(path.c_str(), RTLD_NOW);
        REQUIRE(plugin != nullptr);
        reinterpret_cast<void (*)()>(dlsym(plugin, "use_thread_storage"))();
        dlclose(plugin);
    };
    use_plugin();
    Pins pins;
    leave_a_surplus(pins);
    const Bytes used = pinmalloc_counter(PINMALLOC_USED_BYTES);
    for (int i = 0; i < 8; ++i) use_plugin();
    REQUIRE(pinmalloc_counter(PINMALLOC_USED_BYTES) < used + 4_MiB);
    REQUIRE(pins.all_kept());
}

TEST_WITH(rule_5_spares_a_library_that_is_only_named_like_a_system_one, 5, 60) {
    const std::array names{"libpthreadpool.so", "libmlx.so", "libmana.so", "libc.solver.so",
                           "ld-2.0.so"};
    const std::filesystem::path folder = plugin_path() + "." + std::to_string(getpid());
    std::filesystem::create_directory(folder);
    std::filesystem::copy_file(plugin_path(), folder / names[round]);
    void* plugin = dlopen((folder / names[round]).c_str(), RTLD_NOW);
    std::filesystem::remove_all(folder);
    REQUIRE(plugin != nullptr);
    Pins pins;
    reinterpret_cast<void (*)(void*)>(dlsym(plugin, "free_from_here"))(pins.pinned_block(one_off));
    REQUIRE(pins.went_in_time());
}

TEST(rule_6_nothing_is_released_until_the_outermost_deferral_ends) {
    Pins pins;
    char* freed = pins.pinned_block(one_off);
    char* shrunk = pins.pinned_block(one_off);
    char* grown = pins.pinned_block(32_MiB);
    const Recorder recorder;
    pinmalloc_defer_begin();
    pinmalloc_defer_begin();
    free(freed);
    pinmalloc_defer_end();
    free(realloc(grown, 4 * one_off));
    free(realloc(shrunk, 1_MiB));
    REQUIRE(malloc_trim(0) == 0 && recorder.count() == 0 && pins.all_kept());
    pinmalloc_defer_end();
    free(allocate(1_MiB));
    REQUIRE(recorder.count() > 0 && pins.none_lost());
    malloc_trim(0);
    REQUIRE(pins.went_in_time());
}

TEST(rule_6_holds_back_the_last_resort_too) {
    Pins pins;
    leave_a_surplus_in_a_tight_space(pins);
    pinmalloc_defer_begin();
    errno = 0;
    REQUIRE(malloc(640_MiB) == nullptr && errno == ENOMEM && pins.all_kept());
    pinmalloc_defer_end();
    REQUIRE(malloc(640_MiB) != nullptr);
}

TEST(rule_6_binds_only_its_own_thread) {
    Pins pins;
    char* block = pins.pinned_block(one_off);
    pinmalloc_defer_begin();
    on_another_thread([&] { free(block); });
    REQUIRE(pins.went_in_time());
}
