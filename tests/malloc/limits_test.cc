// Misuse, a full address space, and pages that the kernel will not discard.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdio>
#include <string>
#include <utility>

#include "base/raw_syscall.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"

using namespace pinmalloc;
using namespace test;

namespace {

// Expects an abort, and one line that names the address. Returns that line.
template <typename Misuse>
std::string last_words(const void* address, Misuse misuse) {
    const int file = memfd_create("stderr", 0);
    const int status = status_of_child([&] {
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        dup2(file, STDERR_FILENO);
        misuse();
    });
    std::array<char, 1024> text{};
    REQUIRE(pread(file, text.data(), text.size() - 1, 0) >= 0);
    close(file);
    std::array<char, 32> name{};
    snprintf(name.data(), name.size(), "%p", address);
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT, "status %#x", status);
    std::string line = text.data();
    ck_assert_msg(line.find('\n') == line.size() - 1 && line.find(name.data()) != line.npos,
                  "for %s it said: %s", name.data(), text.data());
    return line;
}

void expect_cause(const std::string& line, std::initializer_list<const char*> any_of) {
    const auto is_said = [&](const char* words) { return line.find(words) != line.npos; };
    ck_assert_msg(std::ranges::any_of(any_of, is_said), "no cause in: %s", line.c_str());
}

// Returns how many blocks fitted. They are chained, so that counting them takes no memory.
size_t fill_and_free(Bytes size) {
    size_t count = 0;
    void* chain = nullptr;
    for (void* block = nullptr; (block = malloc(size)) != nullptr; ++count) {
        *static_cast<void**>(block) = std::exchange(chain, block);
    }
    const int error = errno;
    while (chain != nullptr) free(std::exchange(chain, *static_cast<void**>(chain)));
    REQUIRE(error == ENOMEM);
    return count;
}

}  // namespace

TEST(an_immediate_double_free_aborts) {
    for (const Bytes size : {Bytes{1}, Bytes{200}, Bytes{3000}, 20_KiB, 200_KiB, 6_MiB, one_off}) {
        char* block = allocate(size);
        const auto free_twice = [&] {
            free(hidden(block));
            free(block);
        };
        expect_cause(last_words(block, free_twice), {"double", "already", "twice"});
        last_words(block, [&] { on_another_thread(free_twice); });
    }
}

TEST(a_later_double_free_aborts_when_the_block_reaches_its_slab) {
    const std::vector<char*> blocks = allocate_many(3 * 200, 200);
    const auto free_twice = [&] {
        free(hidden(blocks[0]));
        free(blocks[1]);
        free(blocks[0]);
        malloc_trim(0);
    };
    expect_cause(last_words(blocks[0], free_twice), {"double"});
}

TEST(a_free_inside_a_small_block_aborts_when_it_reaches_the_slab) {
    char* inside = allocate(200) + 16;
    const auto free_inside = [&] {
        free(hidden(inside));
        malloc_trim(0);
    };
    expect_cause(last_words(inside, free_inside), {"invalid"});
}

TEST(an_immediate_double_delete_aborts) {
    void* block = operator new(48);
    last_words(block, [&] {
        operator delete(hidden(block), 48);
        operator delete(block, 48);
    });
}

TEST(a_free_of_an_address_outside_the_heap_aborts) {
    alignas(16) static char in_data[16];
    alignas(16) char on_stack[16];
    for (char* address : {on_stack, in_data, pointer_to<char>(16), pointer_to<char>(-4096)}) {
        expect_cause(last_words(address, [&] { free(hidden(address)); }), {"not ", "never"});
        last_words(address, [&] { free(realloc(hidden(address), 100)); });
    }
}

TEST(a_free_inside_a_large_block_aborts) {
    for (const Bytes size : {1_MiB, 6_MiB, one_off}) {
        char* block = allocate(size);
        for (const Bytes offset : {Bytes{1}, Bytes{16}, page_size(), size / 2, size - 16}) {
            char* inside = block + offset;
            expect_cause(last_words(inside, [&] { free(hidden(inside)); }), {"inside"});
        }
    }
}

TEST(a_gibibyte_of_address_space_holds_850_blocks_again_and_again) {
    limit_address_space(1_GiB);
    for (int pass = 0; pass < 3; ++pass) {
        const size_t count = fill_and_free(1_MiB);
        ck_assert_uint_ge(count, 850);
    }
}

TEST(address_space_that_one_size_gave_up_serves_any_other) {
    limit_address_space(1_GiB);
    for (const Bytes size : {1_MiB, 800_MiB, 24_KiB, 100_MiB, 1_MiB}) {
        const Bytes total = fill_and_free(size) * size;
        ck_assert_msg(total >= 700_MiB, "%zu MiB in blocks of %zu", total / 1_MiB, size);
    }
}

TEST(small_blocks_run_out_and_recover) {
    limit_address_space(virtual_bytes() + 128_MiB);
    const size_t first = fill_and_free(100);
    const size_t second = fill_and_free(100);
    ck_assert_uint_ge(first, 64_MiB / 100);
    ck_assert_uint_ge(second, first * 9 / 10);
}

TEST_WITH(calloc_is_zero_where_a_discard_failed, 2, 60) {
    // The heap may undo an mlock that it sees, but not one that is made behind its back.
    const bool unseen = round == 1;
    char* block = allocate_filled(4_MiB);
    const Range locked = inner_pages(block + 1_MiB, 1_MiB);
    const long result = unseen ? raw_syscall(SYS_mlock, locked.begin, locked.size())
                               : mlock(locked.pointer(), locked.size());
    if (result != 0) skip("1 MiB cannot be locked");
    free(block);
    malloc_trim(0);
    for (int i = 0; i < 200; ++i) {
        void* zeros = calloc(1, 512_KiB);
        REQUIRE(all_bytes_are(0, zeros, 512_KiB));
    }
}
