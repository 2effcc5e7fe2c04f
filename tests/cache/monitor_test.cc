// The userfaultfd net, on really pinned pages, against system calls that no hook sees.
#include <malloc.h>
#include <pinmalloc/malloc_wrapper.h>
#include <poll.h>

#include <array>
#include <cstdlib>
#include <thread>

#include "base/userfaultfd.h"
#include "tests/cache/cached_ring.h"
#include "tests/cache/real_memory.h"
#include "tests/cache/with_setting.h"
#include "tests/support/concurrency.h"

using namespace pinmalloc;
using namespace test;

WITH_SETTING("PINMALLOC_CACHE_USERFAULTFD")

namespace {

int userfaultfd_or_skip() {
    const Userfaultfd opened = open_userfaultfd();
    if (opened.file < 0) skip(opened.refused);
    return opened.file;
}

struct MonitoredRing : CachedRing {
    MonitoredRing() { close(userfaultfd_or_skip()); }

    bool keeps(Range range) {
        transfer(range);
        const size_t hits = counter(PINMALLOC_CACHE_HITS);
        transfer(range);
        return counter(PINMALLOC_CACHE_HITS) > hits;
    }
};

Range map_unseen(Bytes size, Address at = 0) {
    const long address = kernel(SYS_mmap, at, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | (at != 0 ? MAP_FIXED : 0), -1, 0);
    REQUIRE(!is_error(address));
    return Range::at(address, size);
}

// Returns its descriptor.
int watch_with_another_monitor(Range range) {
    const int file = userfaultfd_or_skip();
    uffdio_register wish{{range.begin, range.size()}, UFFDIO_REGISTER_MODE_WP, 0};
    REQUIRE(ioctl(file, UFFDIO_REGISTER, &wish) == 0);
    return file;
}

// Returns its descriptor, which is the lowest that was free.
int start_monitor() {
    const int next_descriptor = userfaultfd_or_skip();
    close(next_descriptor);
    const pinmalloc_backend idle{[](void*, void*, size_t, unsigned, pinmalloc_key*) { return 0; },
                                 [](void*, void*, size_t, pinmalloc_key) { return 0; }, nullptr, 0,
                                 0};
    REQUIRE(pinmalloc_cache_destroy(pinmalloc_cache_create(&idle, nullptr)) == 0);
    return next_descriptor;
}

// Each leaves new pages at the old address.
const std::array<void (*)(Range), 5> unseen_releases{
    [](Range range) { map_unseen(range.size(), range.begin); },
    [](Range range) {
        REQUIRE(kernel(SYS_munmap, range.end - page_size(), page_size()) == 0);
        map_unseen(page_size(), range.end - page_size());
    },
    [](Range range) {
        REQUIRE(!is_error(kernel(SYS_mremap, map_unseen(range.size()).begin, range.size(),
                                 range.size(), MREMAP_MAYMOVE | MREMAP_FIXED, range.begin)));
    },
    [](Range range) {
        REQUIRE(!is_error(kernel(SYS_mremap, range.begin, range.size(), range.size(),
                                 MREMAP_MAYMOVE | MREMAP_FIXED, map_unseen(range.size()).begin)));
        map_unseen(range.size(), range.begin);
    },
    [](Range range) {
        REQUIRE(kernel(SYS_madvise, range.begin, range.size(), MADV_DONTNEED) == 0);
    },
};

}  // namespace

TEST_WITH(no_acquire_after_an_unseen_release_is_stale, 5, 60) {
    MonitoredRing ring;
    const Range range = map(64_KiB);
    REQUIRE(ring.keeps(range));
    for (int i = 0; i < 200; ++i) {
        unseen_releases[round](range);
        ring.transfer(range);
    }
}

TEST(memory_that_only_the_net_watches_is_kept) {
    MonitoredRing ring;
    REQUIRE(ring.keeps(map_unseen(64_KiB)));
}

TEST(an_unseen_discard_bars_its_range_for_a_while_and_a_reported_one_does_not) {
    MonitoredRing ring;
    const Range range = map(64_KiB);
    ring.transfer(range);
    madvise(range.pointer(), range.size(), MADV_DONTNEED);
    REQUIRE(ring.keeps(range));
    unseen_releases.back()(range);
    REQUIRE(!ring.keeps(range));
    wait_until([&] { return ring.keeps(range); });
}

TEST(a_release_of_everything_does_not_hide_an_unseen_discard) {
    MonitoredRing ring;
    Range range = map(64_KiB);
    REQUIRE(ring.keeps(range));
    const auto discard = [](void*, size_t length, void* target) {
        if (length >= everywhere.size()) unseen_releases.back()(*static_cast<Range*>(target));
    };
    REQUIRE(pinmalloc_subscribe(discard, nullptr, &range) == 0);
    lam_handle_free(nullptr, everywhere.size());
    REQUIRE(!ring.keeps(range));
    REQUIRE(pinmalloc_unsubscribe(discard, &range) == 0);
}

TEST(threads_release_heap_and_mappings_while_others_transfer) {
    { const MonitoredRing skips_early; }
    std::array<std::jthread, 3> team;
    for (std::jthread& thread : team) {
        thread = std::jthread([] {
            MonitoredRing ring;
            const Range range = map(64_KiB);
            for (int i = 0; i < 200; ++i) {
                void* block = malloc(200_KiB);
                ring.transfer(Range::at(block, 200_KiB));
                free(block);
                if (i % 8 == 0) malloc_trim(0);
                unseen_releases[0](range);
                ring.transfer(range);
            }
        });
    }
}

TEST(a_mapping_that_is_partly_registered_can_still_be_remapped_whole) {
    MonitoredRing ring;
    const Range range = map(1_MiB);
    REQUIRE(ring.keeps(Range::at(range.begin + 64_KiB, 64_KiB)));
    REQUIRE(mremap(range.pointer(), range.size(), 4_MiB, MREMAP_MAYMOVE) != MAP_FAILED);
}

TEST(what_another_monitor_has_is_registered_each_time) {
    MonitoredRing ring;
    const Range range = map(64_KiB);
    watch_with_another_monitor(range);
    REQUIRE(!ring.keeps(range));
}

// The kernel tells the monitors of one munmap in turn, by address, and waits for each. So ours
// hears nothing until the other has read. In round 1 the program has closed our descriptor.
TEST_WITH(addresses_that_are_mapped_again_before_the_monitor_is_told_are_not_stale, 2, 60) {
    const int ours = start_monitor();
    MonitoredRing ring;
    const Range both = map(128_KiB);
    const Range range{both.begin + 64_KiB, both.end};
    pollfd other{watch_with_another_monitor({both.begin, range.begin}), POLLIN, 0};
    REQUIRE(ring.keeps(range));
    if (round == 1) close(ours);

    const std::jthread unmapper([&] { kernel(SYS_munmap, both.begin, both.size()); });
    REQUIRE(poll(&other, 1, -1) == 1);
    ring.transfer(map_unseen(range.size(), range.begin));
    uffd_msg event{};
    REQUIRE(read(other.fd, &event, sizeof event) == sizeof event);
}

TEST(a_program_that_closes_the_descriptor_stays_safe) {
    const int ours = start_monitor();
    MonitoredRing ring;
    const Range range = map(64_KiB);
    REQUIRE(ring.keeps(range) && close(ours) == 0);
    unseen_releases[0](range);
    REQUIRE(!ring.keeps(range));
}

TEST(a_child_gets_a_monitor_of_its_own) {
    MonitoredRing ring;
    const Range range = map(64_KiB);
    ring.transfer(range);
    REQUIRE(0 == status_of_child([&] {
                MonitoredRing own;
                REQUIRE(own.keeps(range));
                unseen_releases[0](range);
                own.transfer(range);
            }));
    unseen_releases[0](range);
    ring.transfer(range);
}
