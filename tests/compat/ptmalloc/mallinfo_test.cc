#include <malloc.h>

#include <cerrno>
#include <random>
#include <string>
#include <utility>

#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"

using namespace test;

namespace {

Bytes in_use() { return mallinfo2().uordblks; }

// A large block counts with its whole span, which begins a few cache lines before it.
Bytes counted_size(void* block, Bytes requested) {
    const Bytes usable = malloc_usable_size(block);
    return requested > 64_KiB ? pinmalloc::align_up(usable, 16_KiB) : usable;
}

template <typename Print>
std::string printed(Print print) {
    std::array<char, 16384> text{};
    FILE* stream = fmemopen(text.data(), text.size() - 1, "w");
    print(stream);
    fclose(stream);
    return text.data();
}

Bytes number_after(const std::string& text, const std::string& label) {
    const std::size_t at = text.rfind(label);
    REQUIRE(at != std::string::npos);
    return std::stoul(text.substr(at + label.size()));
}

}  // namespace

TEST(uordblks_follows_every_block_to_the_byte) {
    std::mt19937 random(1);
    std::array<std::pair<char*, Bytes>, 500> blocks{};
    Bytes expected = in_use();
    for (int step = 0; step < 5000; ++step) {
        auto& [block, size] = blocks[random() % blocks.size()];
        expected -= counted_size(block, size);
        free(block);
        const Bytes size_limit = Bytes{16} << random() % 15;
        size = random() % size_limit;
        block = random() % 3 == 0 ? nullptr : allocate(size);
        expected += counted_size(block, size);
        REQUIRE(in_use() == expected);
    }
}

TEST_WITH(uordblks_sees_frees_by_another_thread, 3, 60) {
    const Bytes size = std::array<Bytes, 3>{16, 1024, 32_KiB}[round];
    std::vector<char*> blocks = allocate_many(3000 * size, size);
    const Bytes usable = malloc_usable_size(blocks[0]);
    on_another_thread([&] {
        const Bytes before = in_use();
        for (std::size_t i = 0; i < blocks.size(); ++i) {
            free(blocks[i]);
            if (i % 97 == 0) REQUIRE(in_use() == before - (i + 1) * usable);
        }
    });
}

TEST(uordblks_sees_the_bins_of_a_thread_that_waits) {
    std::atomic<bool> go{false};
    std::atomic<bool> freed{false};
    std::atomic<bool> done{false};
    std::thread other([&] {
        wait_for(go);
        free(allocate(100));
        allocate(48);
        freed = true;
        wait_for(done);
    });
    const Bytes before = in_use();
    go = true;
    wait_for(freed);
    REQUIRE(in_use() == before + 48);
    done = true;
    other.join();
}

TEST(the_figures_add_up_while_other_threads_churn) {
    std::atomic<bool> done{false};
    std::thread other([&] {
        for (unsigned lap = 0; !done; ++lap) {
            std::vector<char*> blocks = allocate_many(1_MiB, 16 << lap % 14);
            free_all(blocks);
            malloc_trim(0);
        }
    });
    for (int i = 0; i < 3000; ++i) {
        const struct mallinfo2 figures = mallinfo2();
        REQUIRE(figures.uordblks <= figures.arena && figures.arena < 64_MiB);
        REQUIRE(figures.uordblks + figures.fordblks == figures.arena);
    }
    done = true;
    other.join();
}

TEST(keepcost_is_what_a_trim_releases) {
    forbid_huge_pages();
    malloc_trim(0);
    free(hidden(memset(valloc(1_MiB), 1, 1_MiB)));
    const struct mallinfo2 before = mallinfo2();
    REQUIRE(before.keepcost == 1_MiB && before.ordblks == 1);
    malloc_trim(0);
    REQUIRE(mallinfo2().keepcost == 0 && mallinfo2().arena == before.arena - 1_MiB);
}

TEST(mallinfo_is_mallinfo2_cut_to_int) {
    const Bytes before = in_use();
    for (int i = 0; i < 5; ++i) REQUIRE(hidden(valloc(1024_MiB)) != nullptr);  // Never touched.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    const struct mallinfo narrow = mallinfo();
    const struct mallinfo2 wide = mallinfo2();
    REQUIRE(wide.uordblks == before + 5 * 1024_MiB);
    REQUIRE(narrow.uordblks == static_cast<int>(wide.uordblks));
    REQUIRE(narrow.fordblks == static_cast<int>(wide.fordblks));
}

TEST(malloc_stats_prints_the_same_figures) {
    allocate(10_MiB);
    struct mallinfo2 figures {};
    const std::string text = printed([&](FILE* stream) {
        FILE* saved = std::exchange(stderr, stream);
        figures = mallinfo2();
        malloc_stats();
        stderr = saved;
    });
    REQUIRE(text.starts_with("Arena 0:\n"));
    REQUIRE(number_after(text, "in use bytes     =") == figures.uordblks);
    REQUIRE(number_after(text, "system bytes     =") == figures.arena);
}

TEST(malloc_info_prints_the_same_figures_and_takes_no_options) {
    free(allocate(1_MiB));
    struct mallinfo2 figures {};
    const std::string text = printed([&](FILE* stream) {
        REQUIRE(malloc_info(1, stream) == EINVAL);
        figures = mallinfo2();
        REQUIRE(malloc_info(0, stream) == 0);
    });
    REQUIRE(text.starts_with("<malloc version=\"1\">\n") && text.ends_with("</malloc>\n"));
    REQUIRE(number_after(text, R"(<system type="current" size=")") == figures.arena);
    REQUIRE(number_after(text, R"(<total type="fast" count=")") == figures.smblks);
    REQUIRE(number_after(text, R"(<total type="rest" count=")") == figures.ordblks);
}
