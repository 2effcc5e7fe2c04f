// Where the heap maps memory, and which of it gets huge pages, as the kernel sees it.
#include <sys/mman.h>

#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include "malloc/system/address_space.h"
#include "malloc/system/huge_pages.h"
#include "malloc/system/os.h"
#include "tests/support/choices.h"
#include "tests/support/process.h"
#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

constexpr Bytes grain = 64_KiB;

void skip_unless_hints_are_honoured() {
    AddressSpace space;
    const Range range = space.map(grain, grain);
    if (range.end != space.frontier()) test::skip("the heap's address is taken, or not granted");
    REQUIRE(os::unmap(range));
}

void give_back(AddressSpace& space, Range range) {
    REQUIRE(os::unmap(range));
    space.note_unmapped(range);
}

bool wants_huge_pages(Address address) {
    std::ifstream maps("/proc/self/smaps");
    Range range;
    for (std::string line; getline(maps, line);) {
        char* dash = nullptr;
        const Address begin = strtoull(line.c_str(), &dash, 16);
        if (*dash == '-') range = {begin, strtoull(dash + 1, nullptr, 16)};
        if (line.starts_with("VmFlags:") && range.contains(address)) {
            return line.find(" hg") != std::string::npos;
        }
    }
    return false;
}

// A program whose heap grows, and which touches a part of each new mapping.
class GrowingProgram {
  public:
    GrowingProgram() {
        test::forbid_huge_pages();  // They are still asked for, but residence stays exact.
        const Range trial = space_.map(huge_page_size, huge_page_size);
        os::advise_huge_pages(trial, true);
        if (!wants_huge_pages(trial.begin)) test::skip("this kernel has no transparent huge pages");
    }

    // Returns whether the end of the mapping was to get huge pages.
    bool grow(Bytes request, Bytes touched_per_huge_page) {
        const Range mapping = space_.map(std::max(request, 4_MiB), huge_page_size);
        huge_pages_.advise(mapping, request);
        for (Address at = mapping.begin; at < mapping.end; at += huge_page_size) {
            memset(pointer_to(at), 1, touched_per_huge_page);
        }
        return wants_huge_pages(mapping.end - 1);
    }

  private:
    AddressSpace space_;
    HugePages huge_pages_;
};

}  // namespace

TEST_WITH(mappings_fill_the_lowest_hole_that_fits_and_holes_join, 3, 60) {
    skip_unless_hints_are_honoured();
    test::Choices choices(round);
    AddressSpace space;
    std::vector<Range> mapped{space.map(grain, grain)};  // In order. The first one stays.
    for (int step = 0; step < 3000; ++step) {
        if (mapped.size() > 1 + choices.below(200)) {
            const auto victim = mapped.begin() + 1 + choices.below(mapped.size() - 1);
            give_back(space, *victim);
            mapped.erase(victim);
        } else {
            const Bytes size = choices.magnitude(5) * grain;
            const auto fits = [&](Range a, Range b) { return b.begin - a.end >= size; };
            auto before = std::adjacent_find(mapped.begin(), mapped.end(), fits);
            if (before == mapped.end()) --before;
            const Range expected = Range::at(before->end, size);
            REQUIRE(space.map(size, grain) == expected && os::is_mapped(expected.end - 1));
            mapped.insert(before + 1, expected);
        }
        std::size_t holes = 0;
        for (std::size_t i = 1; i < mapped.size(); ++i)
            holes += mapped[i - 1].end != mapped[i].begin;
        REQUIRE(space.room_for_holes() + holes == AddressSpace().room_for_holes());
        REQUIRE(space.frontier() == mapped.back().end);
    }
}

TEST(a_strangers_mapping_in_the_way_is_left_alone) {
    skip_unless_hints_are_honoured();
    AddressSpace space;
    const Address next = space.map(grain, grain).end;
    REQUIRE(map_pages(next, grain) == next);
    *pointer_to<int>(next) = 1;
    const Range detour = space.map(2 * grain, grain);
    REQUIRE(detour.size() == 2 * grain && detour.begin % grain == 0 && !detour.contains(next));
    REQUIRE(*pointer_to<int>(next) == 1 && space.map(grain, grain).begin == next + 2 * grain);
}

TEST(a_refused_mapping_claims_no_addresses) {
    AddressSpace space;
    space.map(grain, grain);
    const Address frontier = space.frontier();
    REQUIRE(space.map(Bytes{1} << 60, grain).empty() && space.frontier() == frontier);
}

TEST(holes_past_the_limit_are_forgotten) {
    skip_unless_hints_are_honoured();
    AddressSpace space;
    const Range all = space.map((2 * space.room_for_holes() + 9) * grain, grain);
    for (Address at = all.begin + grain; at < all.end; at += 2 * grain) {
        give_back(space, Range::at(at, grain));
    }
    REQUIRE(space.room_for_holes() == 0 && space.map(grain, grain).begin == all.begin + grain);
}

TEST(huge_pages_follow_how_densely_the_program_uses_memory) {
    GrowingProgram program;
    for (int i = 0; i < 4; ++i) REQUIRE(!program.grow(64_KiB, 512_KiB));
    REQUIRE(!program.grow(64_KiB, huge_page_size));
    for (int i = 0; i < 3; ++i) REQUIRE(program.grow(64_KiB, huge_page_size));
    int growths = 0;
    while (program.grow(64_KiB, 1)) REQUIRE(++growths < 16);
}

TEST(big_blocks_get_huge_pages_on_credit_until_they_prove_sparse) {
    GrowingProgram program;
    int growths = 0;
    while (program.grow(16_MiB, 1)) REQUIRE(++growths < 16);
    REQUIRE(growths >= 3);
}
