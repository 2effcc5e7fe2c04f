// What a program may expect of <ucm/api/ucm.h>. All of it holds on UCX's own library too.
#include <dlfcn.h>
#include <sys/shm.h>

#include <array>
#include <bit>
#include <cctype>
#include <climits>
#include <cstring>
#include <functional>

#include "compat/ucm/abi.h"
#include "tests/compat/ucm/handler.h"

using namespace test;
using pinmalloc::Range;
namespace ours = pinmalloc::ucm;

#define SAME_PLACE(Theirs, their_member, Ours, our_member)                        \
    static_assert(offsetof(Theirs, their_member) == offsetof(Ours, our_member) && \
                  sizeof(std::declval<Theirs>().their_member) ==                  \
                      sizeof(std::declval<Ours>().our_member))

SAME_PLACE(ucm_global_config_t, enable_events, ours::Options, enable_events);
SAME_PLACE(ucm_global_config_t, mmap_hook_mode, ours::Options, mmap_hook_mode);
SAME_PLACE(ucm_event_t, mmap.offset, ours::Event, mmap.offset);
SAME_PLACE(ucm_event_t, mremap.flags, ours::Event, mremap.flags);
SAME_PLACE(ucm_event_t, shmat.shmflg, ours::Event, shmat.flags);
SAME_PLACE(ucm_event_t, madvise.advice, ours::Event, madvise.advice);
static_assert(sizeof(ucm_event_t) == sizeof(ours::Event));
static_assert(sizeof(ucs_status_t) == sizeof(ours::Status));

namespace {

// UCX refuses SBRK in its default mode; contract_test has that one.
constexpr int every_call = UCM_EVENT_MMAP | UCM_EVENT_MUNMAP | UCM_EVENT_MREMAP | UCM_EVENT_SHMAT |
                           UCM_EVENT_SHMDT | UCM_EVENT_BRK | UCM_EVENT_MADVISE;
constexpr int every_event = every_call | UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED;

// Compilers assume that libc never calls back, so what handlers change is read through this.
template <typename T>
T now(const T& value) {
    asm volatile("" : : "r"(&value) : "memory");
    return value;
}

// The last event of each type.
struct Log {
    void operator()(ucm_event_type_t type, const ucm_event_t& event) {
        types |= type;
        last[std::countr_zero<unsigned>(type)] = event;
    }
    ucm_event_t operator[](unsigned type) const { return now(last[std::countr_zero(type)]); }

    Range range(int type) const {
        const ucm_event_t event = (*this)[type];
        return Range::at(event.vm_mapped.address, event.vm_mapped.size);
    }
    int take_types() {
        const int taken = now(types);
        types = 0;
        return taken;
    }

    int types = 0;
    std::array<ucm_event_t, 32> last{};
};

int new_segment() {
    const int segment = shmget(IPC_PRIVATE, 2 * one_page, 0600);
    if (segment < 0) skip("there is no System V shared memory");
    // This attachment keeps it until the process ends.
    REQUIRE(ucm_orig_shmat(segment, nullptr, 0) != MAP_FAILED);
    shmctl(segment, IPC_RMID, nullptr);
    return segment;
}

}  // namespace

TEST(mapping_calls_raise_their_events_with_arguments_and_results) {
    Log log;
    const Handler handler(every_event, 0, std::ref(log));
    char* pages = map_pages(3);
    REQUIRE(log.take_types() == (UCM_EVENT_MMAP | UCM_EVENT_VM_MAPPED));
    const auto mapped = log[UCM_EVENT_MMAP].mmap;
    REQUIRE(mapped.result == pages && mapped.address == nullptr && mapped.size == 3 * one_page);
    REQUIRE(mapped.prot == (PROT_READ | PROT_WRITE) && mapped.fd == -1 && mapped.offset == 0);
    REQUIRE(mapped.flags == (MAP_PRIVATE | MAP_ANONYMOUS));
    REQUIRE(log.range(UCM_EVENT_VM_MAPPED) == Range::at(pages, 3 * one_page));

    REQUIRE(madvise(pages, one_page, MADV_RANDOM) == 0 && log.take_types() == UCM_EVENT_MADVISE);
    REQUIRE(madvise(pages, one_page, MADV_NORMAL) == 0 &&
            madvise(pages, one_page, MADV_DONTNEED) == 0);
    REQUIRE(log.take_types() == (UCM_EVENT_MADVISE | UCM_EVENT_VM_UNMAPPED));
    const auto advised = log[UCM_EVENT_MADVISE].madvise;
    REQUIRE(advised.result == 0 && advised.addr == pages && advised.length == one_page);
    REQUIRE(advised.advice == MADV_DONTNEED);

    REQUIRE(mremap(pages, 3 * one_page, 2 * one_page, 0) == pages);
    REQUIRE(log.take_types() == (UCM_EVENT_MREMAP | UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED));
    const auto moved = log[UCM_EVENT_MREMAP].mremap;
    REQUIRE(moved.result == pages && moved.old_size == 3 * one_page &&
            moved.new_size == 2 * one_page);
    REQUIRE(log.range(UCM_EVENT_VM_UNMAPPED).contains(Range::at(pages + 2 * one_page, one_page)));

    REQUIRE(munmap(pages, 2 * one_page) == 0);
    REQUIRE(log.take_types() == (UCM_EVENT_MUNMAP | UCM_EVENT_VM_UNMAPPED));
    REQUIRE(log[UCM_EVENT_MUNMAP].munmap.result == 0);
    REQUIRE(log.range(UCM_EVENT_VM_UNMAPPED) == Range::at(pages, 2 * one_page));
}

TEST(segments_raise_their_events) {
    const int segment = new_segment();
    Log log;
    const Handler handler(every_event, 0, std::ref(log));
    void* attached = shmat(segment, nullptr, SHM_RDONLY);
    const auto event = log[UCM_EVENT_SHMAT].shmat;
    REQUIRE(event.result == attached && event.shmid == segment && event.shmflg == SHM_RDONLY);
    REQUIRE(log.range(UCM_EVENT_VM_MAPPED) == Range::at(attached, 2 * one_page));
    REQUIRE(shmdt(attached) == 0 && log[UCM_EVENT_SHMDT].shmdt.shmaddr == attached);
    REQUIRE(log.range(UCM_EVENT_VM_UNMAPPED) == Range::at(attached, 2 * one_page));
}

TEST(the_break_raises_its_events) {
    Log log;
    const Handler handler(every_event, 0, std::ref(log));
    sbrk(static_cast<intptr_t>(-pinmalloc::address_of(sbrk(0)) % one_page));
    char* old = static_cast<char*>(sbrk(static_cast<intptr_t>(2 * one_page)));
    REQUIRE(log.range(UCM_EVENT_VM_MAPPED) == Range::at(old, 2 * one_page));
    REQUIRE(brk(old) == 0 && sbrk(0) == old);
    REQUIRE(log[UCM_EVENT_BRK].brk.addr == old && log[UCM_EVENT_BRK].brk.result == 0);
    REQUIRE(log.range(UCM_EVENT_VM_UNMAPPED) == Range::at(old, 2 * one_page));
}

TEST(handlers_run_by_priority_and_the_call_is_made_at_zero) {
    char* pages = map_pages();
    std::array<char, 8> trace{};
    size_t length = 0;
    // A capital letter stands for a handler that finds the page still mapped.
    const auto writes = [&](char letter) {
        return [&, letter](auto type, auto& event) {
            const bool aggregate = type == UCM_EVENT_VM_UNMAPPED;
            if ((aggregate ? event.vm_unmapped.address : event.munmap.address) != pages) return;
            trace[length++] = is_mapped(pages) ? static_cast<char>(toupper(letter)) : letter;
        };
    };
    const Handler last(UCM_EVENT_MUNMAP, INT_MAX, writes('f'));
    const Handler at_zero(UCM_EVENT_MUNMAP, 0, writes('d'));
    const Handler also_at_zero(UCM_EVENT_MUNMAP, 0, writes('e'));
    const Handler just_before(UCM_EVENT_MUNMAP, -1, writes('c'));
    const Handler first(UCM_EVENT_MUNMAP, INT_MIN, writes('b'));
    const Handler announced(UCM_EVENT_VM_UNMAPPED, 1000, writes('a'));
    munmap(pages, one_page);
    REQUIRE(strcmp(now(trace).data(), "ABCdef") == 0);
}

TEST(a_handler_may_change_the_arguments) {
    char* pages = map_pages(2);
    const Handler handler(UCM_EVENT_MUNMAP, -1, [](auto, auto& event) { event.munmap.size /= 2; });
    REQUIRE(munmap(pages, 2 * one_page) == 0);
    REQUIRE(!is_mapped(pages) && is_mapped(pages + one_page));
}

TEST(a_handler_may_answer_in_place_of_the_kernel) {
    char* pages = map_pages();
    const Handler handler(UCM_EVENT_MMAP | UCM_EVENT_MUNMAP, -1, [&](auto type, auto& event) {
        if (type == UCM_EVENT_MUNMAP && event.munmap.result == -1) event.munmap.result = 0;
        if (type == UCM_EVENT_MMAP && event.mmap.result == MAP_FAILED) event.mmap.result = pages;
    });
    REQUIRE(munmap(pages, one_page) == 0 && is_mapped(pages));
    REQUIRE(map_pages() == pages);
}

TEST(a_release_that_a_handler_makes_in_place_of_the_kernel_is_announced_first) {
    char* pages = map_pages();
    int announced = 0;
    const Handler listener(UCM_EVENT_VM_UNMAPPED, 0, [&](auto, auto& event) {
        if (event.vm_unmapped.address == pages) announced += is_mapped(pages) ? 1 : 100;
    });
    const Handler maker(UCM_EVENT_MUNMAP, -1, [](auto, auto& event) {
        event.munmap.result = ucm_orig_munmap(event.munmap.address, event.munmap.size);
    });
    REQUIRE(munmap(pages, one_page) == 0 && !is_mapped(pages) && now(announced) == 1);
}

TEST(a_failure_keeps_its_errno_and_may_be_repaired) {
    char* pages = map_pages();
    Log log;
    const Handler listener(every_event, 0, std::ref(log));
    REQUIRE(mmap(nullptr, one_page, PROT_READ, MAP_SHARED, -1, 0) == MAP_FAILED && errno == EBADF);
    REQUIRE(log.take_types() == UCM_EVENT_MMAP);
    const Handler repairer(UCM_EVENT_MMAP, 1,
                           [&](auto, auto& event) { event.mmap.result = pages; });
    REQUIRE(mmap(nullptr, one_page, PROT_READ, MAP_SHARED, -1, 0) == pages);
}

TEST(events_are_unset_one_by_one) {
    Log log;
    Handler handler(UCM_EVENT_MMAP | UCM_EVENT_MUNMAP, 0, std::ref(log));
    handler.unset(UCM_EVENT_MMAP);
    munmap(map_pages(), one_page);
    REQUIRE(log.take_types() == UCM_EVENT_MUNMAP);
    handler.unset(UCM_EVENT_MUNMAP);
    munmap(map_pages(), one_page);
    REQUIRE(log.take_types() == 0);
}

TEST(the_original_calls_raise_nothing) {
    Log log;
    const Handler handler(every_event, 0, std::ref(log));
    void* pages =
        ucm_orig_mmap(nullptr, 2 * one_page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(ucm_orig_madvise(pages, one_page, MADV_DONTNEED) == 0);
    // Newer UCXs have a fifth parameter, and older ones ignore it.
    auto* const untyped = reinterpret_cast<void*>(ucm_orig_mremap);
    auto* remap = reinterpret_cast<void* (*)(void*, size_t, size_t, int, void*)>(untyped);
    REQUIRE(remap(pages, 2 * one_page, one_page, 0, nullptr) == pages);
    REQUIRE(ucm_orig_munmap(pages, one_page) == 0 && !is_mapped(pages));
    REQUIRE(ucm_orig_shmdt(ucm_orig_shmat(new_segment(), nullptr, 0)) == 0);
    void* old = ucm_orig_sbrk(static_cast<intptr_t>(2 * one_page));
    REQUIRE(ucm_orig_brk(old) == 0 && ucm_orig_sbrk(0) == old);
    REQUIRE(log.take_types() == 0);
}

TEST(the_wrapped_calls_reach_a_handler_that_installed_nothing) {
    const int segment = new_segment();
    Log log;
    const Handler handler(every_event | UCM_EVENT_FLAG_NO_INSTALL, 0, std::ref(log));
    void* pages = ucm_mmap(nullptr, 2 * one_page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(ucm_madvise(pages, one_page, MADV_DONTNEED) == 0);
    REQUIRE(ucm_mremap(pages, 2 * one_page, one_page, 0) == pages &&
            ucm_munmap(pages, one_page) == 0);
    REQUIRE(ucm_shmdt(ucm_shmat(segment, nullptr, 0)) == 0);
    REQUIRE(ucm_brk(ucm_sbrk(static_cast<intptr_t>(one_page))) == 0);
    REQUIRE(log.take_types() == every_event);
    REQUIRE(ucm_dlopen("libc.so.6", RTLD_NOW) == dlopen("libc.so.6", RTLD_NOW));
}

TEST(the_program_may_raise_the_aggregate_events_itself) {
    constexpr int both = UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED;
    ucm_global_opts.mmap_hook_mode = UCM_MMAP_HOOK_NONE;
    ucm_set_external_event(both);
    Log log;
    const Handler handler(both, 0, std::ref(log));
    ucm_vm_mmap(&log, 3);
    ucm_vm_munmap(&log, 5);
    REQUIRE(log.range(UCM_EVENT_VM_MAPPED) == Range::at(&log, 3));
    REQUIRE(log.range(UCM_EVENT_VM_UNMAPPED) == Range::at(&log, 5));
}

TEST(the_events_pass_their_own_test) {
    const Handler handler(every_event, 0, [](auto, auto&) {});
    REQUIRE(ucm_test_events(every_event) == UCS_OK);
    REQUIRE(ucm_test_external_events(every_event) == UCS_OK);
}

TEST(bad_requests_are_refused) {
    const auto ignore = [](ucm_event_type_t, ucm_event_t*, void*) {};
    REQUIRE(ucm_set_event_handler(1 << 10, 0, ignore, nullptr) == UCS_ERR_INVALID_PARAM);
    ucm_global_config_t options = ucm_global_opts;
    options.enable_events = 0;
    ucm_set_global_opts(&options);
    REQUIRE(ucm_set_event_handler(UCM_EVENT_MMAP, 0, ignore, nullptr) == UCS_ERR_UNSUPPORTED);
}
