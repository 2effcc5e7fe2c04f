// Marks that only the kernel's own account of the process shows. marks_test.cc has the others.
#include <sys/mman.h>
#include <sys/personality.h>

#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "base/lockable.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/process.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using namespace test;

namespace {

bool try_to_advise(const char* block, Bytes size, int advice) {
    const Range pages = inner_pages(block, size);
    return madvise(pages.pointer(), pages.size(), advice) == 0;
}

// Of the mapping that holds `address`, less those for huge pages, which the heap sets itself.
std::set<std::string> flags_at(Address address) {
    std::ifstream smaps("/proc/self/smaps");
    std::set<std::string> flags;
    Range mapping;
    for (std::string line; std::getline(smaps, line);) {
        if (Range next; sscanf(line.c_str(), "%lx-%lx", &next.begin, &next.end) == 2)
            mapping = next;
        if (!mapping.contains(address) || !line.starts_with("VmFlags:")) continue;
        std::istringstream words(line);
        for (std::string word; words >> word;) flags.insert(word);
    }
    flags.erase("hg");
    flags.erase("nh");
    return flags;
}

}  // namespace

// Whatever this kernel accepts, also if it is newer than the heap.
TEST_WITH(no_advice_outlives_its_block, 2, 60) {
    if (round == 1) stop_all_releases();
    constexpr int first_that_poisons = 100;
    for (int advice = 0; advice < first_that_poisons; ++advice) {
        char* block = allocate_filled(1_MiB);
        const Address middle = address_of(block) + 512_KiB;
        const std::set<std::string> plain = flags_at(middle);
        const bool is_known = try_to_advise(block, 1_MiB, advice);
        free(block);
        const std::set<std::string> left = is_known ? flags_at(middle) : plain;
        ck_assert_msg(left == plain || left.empty(), "advice %d is left", advice);
    }
}

// The kernel may drop such a page even after a device has written to it.
TEST_WITH(no_page_that_was_freed_lazily_reaches_the_next_owner, 2, 60) {
    if (round == 1) stop_all_releases();
    char* block = allocate_filled(8_MiB);
    REQUIRE(try_to_advise(block, 8_MiB, MADV_FREE));
    REQUIRE(mapped_bytes("LazyFree:") > 4_MiB);
    free(block);
    allocate(8_MiB);
    ck_assert_uint_eq(mapped_bytes("LazyFree:"), 0);
}

TEST(a_wish_for_huge_pages_ends_with_its_array) {
    require_huge_pages();
    std::vector<char*> arrays(24);
    for (char*& array : arrays)
        REQUIRE(try_to_advise(array = allocate(8_MiB), 8_MiB, MADV_HUGEPAGE));
    for (std::size_t i = 0; i < arrays.size(); i += 2) free(arrays[i]);
    malloc_trim(0);
    const Bytes before = resident_bytes();
    for (int i = 0; i < 90; ++i) *allocate(1_MiB) = 1;
    ck_assert_uint_lt(resident_bytes(), before + 32_MiB);
}

TEST_WITH(a_free_does_not_undo_mlockall, 2, 60) {
    if (lockable_bytes() < 1_GiB) skip("too little memory can be locked");
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0);
    char* block = allocate_filled(1_MiB);
    REQUIRE((round == 0 ? mlock(block, 1_MiB) : munlock(block, 1_MiB)) == 0);
    free(block);
    for (const char* heir : allocate_many(4_MiB, 1_MiB))
        REQUIRE(flags_at(address_of(heir) + 512_KiB).contains("lo"));
}

TEST_WITH(on_an_old_kernel_a_block_that_was_kept_from_forks_does_not_leak, 2, 60) {
    if (personality(UNAME26) < 0) skip("the kernel cannot pose as an old one");
    if (round == 1) stop_all_releases();
    const Bytes before = resident_bytes();
    for (int turn = 0; turn < 100; ++turn) {
        char* block = allocate_filled(1_MiB);
        REQUIRE(try_to_advise(block, 1_MiB, MADV_DONTFORK));
        free(block);
    }
    ck_assert_uint_lt(resident_bytes(), before + 16_MiB);
    ck_assert_int_eq(status_of_child([] { allocate_many(16_MiB, 1_MiB); }), 0);
}
