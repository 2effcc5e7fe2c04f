// The userfaultfd net, on really pinned pages, against system calls that no hook sees. It is
// built once with no setting, and once for the strict monitor.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pinmalloc/malloc_wrapper.h>
#include <poll.h>
#include <sys/prctl.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include "base/guards.h"
#include "base/kernel.h"
#include "base/raw_syscall.h"
#include "base/userfaultfd.h"
#include "tests/cache/cached_ring.h"
#include "tests/cache/real_memory.h"
#include "tests/cache/with_setting.h"
#include "tests/support/concurrency.h"

using namespace pinmalloc;
using namespace test;

#ifdef STRICT
WITH_SETTING("PINMALLOC_CACHE_USERFAULTFD")
#endif

namespace {

const bool strict = getenv("PINMALLOC_CACHE_USERFAULTFD") != nullptr;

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

const pinmalloc_backend idle_backend{
    [](void*, void*, size_t, unsigned, pinmalloc_key*) { return 0; },
    [](void*, void*, size_t, pinmalloc_key) { return 0; }, nullptr, 0, 0};

// Returns its descriptor, which is the lowest that was free.
int start_monitor() {
    const int next_descriptor = userfaultfd_or_skip();
    close(next_descriptor);
    REQUIRE(pinmalloc_cache_destroy(pinmalloc_cache_create(&idle_backend, nullptr)) == 0);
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

bool monitor_runs() {
    return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"),
                               [](const auto& task) {
                                   std::string name;
                                   std::ifstream(task.path() / "comm") >> name;
                                   return name == "pinmalloc-uffd";
                               });
}

void expect_net_under(MonitoredRing& ring, Range range) {
    REQUIRE(ring.keeps(range));
    unseen_releases.back()(range);
    ring.transfer(range);
}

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

TEST(memory_that_only_the_net_watches_is_kept_only_by_a_strict_monitor) {
    MonitoredRing ring;
    REQUIRE(ring.keeps(map_unseen(64_KiB)) == strict);
}

TEST(the_heap_and_each_new_mapping_in_an_old_place_are_under_the_net) {
    MonitoredRing ring;
    expect_net_under(ring, Range::at(aligned_alloc(page_size(), 1_MiB), 1_MiB));
    const Range range = map(64_KiB);
    REQUIRE(ring.keeps(range) && munmap(range.pointer(), range.size()) == 0);
    REQUIRE(mmap(range.pointer(), range.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                 -1, 0) == range.pointer());
    expect_net_under(ring, range);
}

TEST(stacks_are_under_the_net) {
    MonitoredRing ring;
    const auto try_own_stack = [&] {
        std::array<char, 128_KiB> local{};
        expect_net_under(ring,
                         Range::at(align_up(address_of(local.data()), page_size()), page_size()));
    };
    try_own_stack();
    on_another_thread(try_own_stack);
}

// Its first pages lie in the program's file, which older rings refuse to pin.
TEST(static_data_is_under_the_net) {
    start_monitor();
    static int initialised = 1;
    static std::array<char, 256_KiB> zeroed;
    const Range last =
        Range::at(align_down(address_of(&zeroed[128_KiB]), page_size()), page_size());
    pinmalloc_cache* cache = pinmalloc_cache_create(&idle_backend, nullptr);
    use(cache, {address_of(&initialised), last.end});
    unseen_releases.back()(last);
    use(cache, last);
    REQUIRE(pinmalloc_cache_counter(cache, PINMALLOC_CACHE_HITS) == 0);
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

TEST_WITH(a_mapping_can_still_be_remapped_whole_after_its_middle_was_mapped_anew, 3, 60) {
    if (linux_is_before("5.13")) skip("this kernel cannot be asked what is watched");
    MonitoredRing ring;
    const int placing = std::array{MAP_FIXED, MAP_FIXED_NOREPLACE, 0}[round];
    const auto map_and_fill = [&](Address at, Bytes size) {
        const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != 0 ? placing : 0);
        void* start = mmap(pointer_to(at), size, PROT_READ | PROT_WRITE, flags, -1, 0);
        return Range::at(memset(start, 1, size), size);
    };
    const Range range = map_and_fill(0, 1_MiB);
    REQUIRE(ring.keeps(Range::at(range.begin, 64_KiB)));
    const Range middle = Range::at(range.begin + 256_KiB, 64_KiB);
    if (placing != MAP_FIXED) munmap(middle.pointer(), middle.size());
    REQUIRE(map_and_fill(middle.begin, middle.size()) == middle);
    REQUIRE(mremap(range.pointer(), range.size(), 4_MiB, MREMAP_MAYMOVE) != MAP_FAILED);
}

// In round 1 ours came first, and in round 2 the program has also closed its descriptor.
TEST_WITH(the_program_gets_the_range_that_it_wants_for_its_own_userfaultfd, 3, 60) {
    const int ours = start_monitor();
    MonitoredRing ring;
    const Range both = map(128_KiB);
    const Range theirs = Range::at(both.begin, 64_KiB);
    if (round > 0) REQUIRE(ring.keeps(theirs));
    if (round == 2) close(ours);
    pollfd other{watch_with_another_monitor(theirs), POLLIN, 0};
    REQUIRE(ring.keeps(theirs) == !strict);
    expect_net_under(ring, {theirs.end, both.end});

    const std::jthread discarder([&] { madvise(theirs.pointer(), theirs.size(), MADV_DONTNEED); });
    uffd_msg event{};
    REQUIRE(poll(&other, 1, -1) == 1 && read(other.fd, &event, sizeof event) == sizeof event);
    REQUIRE(event.arg.remove.start == theirs.begin);
}

TEST(stepping_aside_takes_no_range_from_a_third_monitor) {
    MonitoredRing ring;
    const Range range = map(64_KiB);
    watch_with_another_monitor(range);
    uffdio_register wish{{range.begin, range.size()}, UFFDIO_REGISTER_MODE_WP, 0};
    REQUIRE(ioctl(userfaultfd_or_skip(), UFFDIO_REGISTER, &wish) == -1 && errno == EBUSY);
}

// The kernel refuses to move a pinned page, so the idle registration must go first.
TEST(a_userfaultfd_can_move_pages_that_were_registered) {
    if (linux_is_before("6.8")) skip("this kernel lacks UFFDIO_MOVE");
    MonitoredRing ring;
    const Range from = map(64_KiB);
    const Range to = map_unseen(64_KiB);
    const int other = watch_with_another_monitor(to);
    const auto move = [&](auto call) {
        std::array<std::uint64_t, 5> words{to.begin, from.begin, page_size()};
        return call(other, uffdio_move_request, words.data());
    };
    REQUIRE(ring.keeps(from));
    REQUIRE(move([](auto... arguments) { return kernel(SYS_ioctl, arguments...); }) == -EBUSY);
    REQUIRE(move(ioctl) == 0);
    ring.transfer(from);
}

#ifdef STRICT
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
#endif

TEST(a_program_that_closes_the_descriptor_stays_safe) {
    const int ours = start_monitor();
    MonitoredRing ring;
    const Range range = map(64_KiB);
    REQUIRE(ring.keeps(range) && close(ours) == 0);
    unseen_releases[0](range);
    ring.transfer(range);
    expect_net_under(ring, map(64_KiB));
}

TEST(the_monitor_does_not_take_the_place_of_a_closed_standard_stream) {
    close(STDIN_FILENO);
    REQUIRE(pinmalloc_cache_create(&idle_backend, nullptr) != nullptr);
    REQUIRE(open("/dev/null", O_RDONLY) == STDIN_FILENO);
    close(userfaultfd_or_skip());
    REQUIRE(monitor_runs());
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

// In round 0 the main thread is the last. In round 1 it leaves first, and the last has used no
// cache.
TEST_WITH(the_process_ends_with_its_last_thread_and_flushes_its_streams, 2, 60) {
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    close(userfaultfd_or_skip());
    REQUIRE(0 == status_of_child([&] {
                fputc('x', fdopen(ends[1], "w"));
                start_monitor();
                REQUIRE(monitor_runs());
                if (round == 1) std::thread([] { usleep(50'000); }).detach();
                pthread_exit(nullptr);
            }));
    char flushed = 0;
    REQUIRE(close(ends[1]) == 0 && read(ends[0], &flushed, 1) == 1);
}

TEST(it_ends_as_well_if_that_thread_leaves_by_the_system_call) {
    close(userfaultfd_or_skip());
    const int status = status_of_child([] {
        start_monitor();
        syscall(SYS_exit, 7);
    });
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

TEST(registrations_outlive_the_thread_that_started_the_monitor) {
    close(userfaultfd_or_skip());
    std::optional<MonitoredRing> ring;
    const Range range = map(64_KiB);
    on_another_thread([&] { ring.emplace().transfer(range); });
    ring->transfer(range);
    REQUIRE(ring->counter(PINMALLOC_CACHE_HITS) == 1);
}

TEST(the_monitor_takes_no_signal) {
    const MonitoredRing ring;
    const NoSignals no_signals;
    REQUIRE(kill(getpid(), SIGUSR1) == 0);
    sigset_t pending;
    REQUIRE(sigpending(&pending) == 0 && sigwaitinfo(&pending, nullptr) == SIGUSR1);
}

// The child has the descriptor too, so closing it ends no watch.
TEST(a_quiesce_leaves_no_thread_descriptor_or_watch_and_the_next_miss_brings_them_back) {
    const int ours = start_monitor();
    MonitoredRing ring;
    const Range range = map(64_KiB);
    REQUIRE(ring.keeps(range) && monitor_runs());
    const pid_t child = raw_fork();
    if (child == 0) _exit(static_cast<int>(sleep(60)));
    REQUIRE(pinmalloc_quiesce(-1) == 0);
    wait_until([] { return !monitor_runs(); });
    REQUIRE(fcntl(ours, F_GETFD) == -1);
    unseen_releases.back()(range);
    REQUIRE(pinmalloc_resume() == 0 && kill(child, SIGKILL) == 0);
    expect_net_under(ring, range);
}

#ifndef STRICT
TEST(a_hit_makes_no_system_call) {
    MonitoredRing ring;
    const Range range = map(64_KiB);
    REQUIRE(ring.keeps(range));
    std::atomic<bool> done{false};
    on_another_thread([&] {
        use(ring.cache, range);
        // From here on, any call but one to end it kills the thread.
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) skip("seccomp is not available");
        for (int i = 0; i < 100; ++i) use(ring.cache, range);
        done = true;
        kernel(SYS_exit, 0);
    });
    REQUIRE(done);
}

// No hook sees a filter that a process inherits.
enum class Origin { inherited, own, own_for_all_threads };

// The answer to one system call.
static void filter(Origin origin, long number, unsigned action) {
    std::array<sock_filter, 4> rules{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 1),
         BPF_STMT(BPF_RET | BPF_K, action), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{rules.size(), rules.data()};
    const auto install = [&](auto... words) {
        return origin == Origin::inherited ? kernel(words...) : syscall(words...);
    };
    const long flags = origin == Origin::own_for_all_threads ? SECCOMP_FILTER_FLAG_TSYNC : 0;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        install(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) != 0)
        skip("seccomp filters are not available");
}

// In round 0 it kills for userfaultfd, in round 1 it refuses, and in round 2 it has other concerns.
TEST_WITH(a_filter_costs_at_most_the_net, 3, 60) {
    close(userfaultfd_or_skip());
    filter(Origin::inherited, round < 2 ? SYS_userfaultfd : SYS_reboot,
           round == 1 ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS);
    CachedRing ring;
    const Range range = map(64_KiB);
    ring.transfer(range);
    ring.transfer(range);
    REQUIRE(ring.counter(PINMALLOC_CACHE_HITS) == 1);
    REQUIRE(monitor_runs() == (round == 2 && !linux_is_before("5.16")));
}

TEST(a_program_that_forbids_itself_children_can_still_make_a_cache) {
    filter(Origin::own, SYS_clone, SECCOMP_RET_KILL_PROCESS);
    MonitoredRing ring;
    REQUIRE(ring.keeps(map(64_KiB)));
}

TEST(a_thread_that_has_filtered_itself_makes_no_call_for_the_monitor) {
    MonitoredRing ring;
    const Range range = map(128_KiB);
    REQUIRE(ring.keeps(Range::at(range.begin, 64_KiB)));
    filter(Origin::own, SYS_ioctl, SECCOMP_RET_KILL_PROCESS);
    REQUIRE(mmap(pointer_to(range.begin + 64_KiB), 64_KiB, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    REQUIRE(ring.keeps(map(64_KiB)));
    expect_net_under(ring, Range::at(range.begin, 64_KiB));
}

TEST(a_program_that_later_filters_all_its_threads_keeps_its_registrations) {
    MonitoredRing ring;
    const Range range = map(64_KiB);
    REQUIRE(ring.keeps(range));
    filter(Origin::own_for_all_threads, SYS_ppoll, SECCOMP_RET_KILL_PROCESS);
    ring.transfer(range);
    REQUIRE(ring.counter(PINMALLOC_CACHE_MISSES) == 1);
    munmap(range.pointer(), range.size());
    REQUIRE(ring.keeps(map(64_KiB)));
    REQUIRE(!monitor_runs());
}
#endif
