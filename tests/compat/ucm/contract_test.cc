// What libpinmalloc-ucm promises beyond UCX: pinmalloc's handler contract.
#include <dlfcn.h>

#include <cstring>

#include "tests/compat/ucm/handler.h"
#include "tests/support/blocks.h"
#include "tests/support/concurrency.h"
#include "tests/support/recorder.h"

using namespace test;

namespace {

constexpr std::array both_kinds{UCM_EVENT_VM_UNMAPPED, UCM_EVENT_MUNMAP};

void unmap_a_page() { munmap(map_pages(), one_page); }

void ignore(ucm_event_type_t /*type*/, ucm_event_t* /*event*/, void* /*argument*/) {}

auto record_in(ReportLog& log) {
    return [&](auto, auto& event) {
        log.record(Range::at(event.vm_unmapped.address, event.vm_unmapped.size));
    };
}

// Another thread, which stays in a handler until it is told to go on.
struct Lingerer {
    void stay() {
        if (!inside.exchange(true)) wait_for(go_on);
    }
    std::atomic<bool> inside = false;
    std::atomic<bool> go_on = false;
};

}  // namespace

TEST(pinned_pages_of_the_heap_and_of_a_file_are_announced_in_time) {
    ReportLog log;
    const Handler handler(UCM_EVENT_VM_UNMAPPED, 1000, record_in(log));
    char* block = allocate(one_off);
    const int file = memfd_create("scratch", 0);
    REQUIRE(ftruncate(file, static_cast<off_t>(one_page)) == 0);
    PinnedPage in_heap(block + one_off / 2);
    PinnedPage in_file(mmap(nullptr, one_page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    log.watch(in_heap);
    log.watch(in_file);
    free(block);
    REQUIRE(ftruncate(file, 0) == 0);
    REQUIRE(in_heap.fate() == PinnedPage::Fate::in_time);
    REQUIRE(in_file.fate() == PinnedPage::Fate::in_time);
    log.clear();
}

TEST(what_changed_arguments_release_is_announced_too) {
    char* pages = map_pages(2);
    ReportLog log;
    const Handler listener(UCM_EVENT_VM_UNMAPPED, 0, record_in(log));
    const Handler changer(UCM_EVENT_MUNMAP, -1, [](auto, auto& event) { event.munmap.size *= 2; });
    REQUIRE(munmap(pages, one_page) == 0 && log.covered(Range::at(pages, 2 * one_page)));
}

TEST(sbrk_has_its_own_event) {
    const Handler handler(UCM_EVENT_SBRK, -1, [](auto, auto& event) { event.sbrk.increment *= 2; });
    char* old = static_cast<char*>(sbrk(100));
    REQUIRE(sbrk(0) == old + 200 && ucm_test_events(UCM_EVENT_SBRK) == UCS_OK);
}

TEST(mremap_keeps_its_fifth_argument) {
    const Handler handler(UCM_EVENT_MREMAP, -1, [](auto, auto& event) { event.mremap.flags |= 1; });
    char* target = map_pages();
    REQUIRE(mremap(map_pages(), one_page, one_page, MREMAP_FIXED, target) == target);
}

// As from UCX 1.15, whichever header this is compiled against.
TEST(ucm_mremap_takes_a_target_which_its_event_shows) {
    char* target = map_pages();
    void* shown = nullptr;
    const Handler handler(UCM_EVENT_MREMAP, -1, [&](auto, auto& event) {
        memcpy(&shown, reinterpret_cast<char*>(&event.mremap.flags) + sizeof shown, sizeof shown);
    });
    auto* move = reinterpret_cast<decltype(mremap)*>(dlsym(RTLD_DEFAULT, "ucm_mremap"));
    REQUIRE(move(map_pages(), one_page, one_page, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    REQUIRE(shown == target);
}

TEST(an_original_call_reaches_subscribers_and_mutes_nothing_but_itself) {
    char* muted = map_pages();
    char* other = map_pages();
    ReportLog log;
    const Handler handler(UCM_EVENT_VM_UNMAPPED, 0, record_in(log));
    const OnReport subscriber([&](Range range) {
        if (range.pointer() == muted) munmap(other, one_page);
    });
    REQUIRE(ucm_orig_munmap(muted, one_page) == 0);
    REQUIRE(log.count() == 1 && log[0] == Range::at(other, one_page));
}

TEST_WITH(a_handler_may_use_the_heap_and_spoil_errno, 2, 60) {
    std::atomic<int> calls = 0;
    const Handler handler(both_kinds[round] | UCM_EVENT_VM_MAPPED, -1, [&](auto, auto&) {
        ++calls;
        free(allocate(one_off));
        errno = EDOM;
    });
    errno = 0;
    unmap_a_page();
    REQUIRE(errno == 0 && calls == 2);
    force_a_release();
}

TEST_WITH(a_handler_may_unset_itself_and_set_another, 2, 60) {
    static std::atomic<int> calls = 0;
    static constexpr auto count = [](ucm_event_type_t, ucm_event_t*, void*) { calls += 10; };
    static ucm_event_callback_t once = [](ucm_event_type_t type, ucm_event_t*, void*) {
        ++calls;
        ucm_unset_event_handler(type, once, nullptr);
        REQUIRE(ucm_set_event_handler(type, -1, count, nullptr) == UCS_OK);
    };
    REQUIRE(ucm_set_event_handler(both_kinds[round], -2, once, nullptr) == UCS_OK);
    unmap_a_page();
    REQUIRE(calls == 1);
    unmap_a_page();
    REQUIRE(calls == 11);
}

TEST_WITH(unsetting_waits_for_other_threads_but_not_in_a_forked_child, 2, 60) {
    Lingerer lingerer;
    Handler handler(both_kinds[round], 0, [&](auto, auto&) { lingerer.stay(); });
    std::thread releasing(unmap_a_page);
    wait_for(lingerer.inside);
    REQUIRE(status_of_child([&] { handler.unset(); }) == 0);

    std::atomic<bool> returned = false;
    std::thread unsetting([&] {
        handler.unset();
        returned = true;
    });
    usleep(100'000);
    REQUIRE(!returned);
    lingerer.go_on = true;
    releasing.join();
    unsetting.join();
}

TEST(a_signal_handler_may_unmap_while_its_thread_is_in_a_handler) {
    signal(SIGUSR1, [](int) { unmap_a_page(); });
    std::atomic<int> calls = 0;
    const Handler handler(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MUNMAP, -1, [&](auto, auto&) {
        if (++calls == 2) raise(SIGUSR1);
    });
    unmap_a_page();
    REQUIRE(calls == 4);
}

TEST(a_steady_handler_hears_each_call_once_while_others_come_and_go) {
    constexpr int rounds = 3000;
    std::atomic<int> calls = 0;
    const Handler steady(UCM_EVENT_MUNMAP, 5, [&](auto, auto&) { ++calls; });
    std::atomic<bool> done = false;
    std::thread changing([&] {
        for (int priority = 0; !done; priority = (priority + 1) % 10) {
            std::atomic<bool> unset = false;
            Handler passing(UCM_EVENT_MUNMAP, priority, [&](auto, auto&) { REQUIRE(!unset); });
            passing.unset();
            unset = true;
        }
    });
    for (int i = 0; i < rounds; ++i) unmap_a_page();
    const int heard = calls;
    done = true;
    changing.join();
    REQUIRE(heard == rounds);
}

TEST(external_events_are_tested_for_real) {
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    REQUIRE(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) == UCS_ERR_UNSUPPORTED);
    {
        const OnReport feeder([](Range range) { ucm_vm_munmap(range.pointer(), range.size()); });
        REQUIRE(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
    }
    ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED);
    REQUIRE(ucm_test_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
}

TEST_WITH(a_promise_of_external_events_silences_nobody, 4, 60) {
    const int event = both_kinds[round % 2];
    if (round >= 2) ucm_global_opts.mmap_hook_mode = UCM_MMAP_HOOK_NONE;
    ucm_set_external_event(event);
    std::atomic<int> heard = 0;
    const Handler handler(event, 0, [&](auto, auto&) { ++heard; });
    unmap_a_page();
    REQUIRE(heard == 1);
    ucm_unset_external_event(event);
    unmap_a_page();
    REQUIRE(heard == 2);
}

TEST(what_cannot_be_done_is_refused) {
    REQUIRE(ucm_set_event_handler(UCM_EVENT_MMAP, 0, nullptr, nullptr) == UCS_ERR_INVALID_PARAM);
    for (int i = 0; i < 256; ++i) {
        REQUIRE(ucm_set_event_handler(UCM_EVENT_MMAP, i, ignore, nullptr) == UCS_OK);
    }
    REQUIRE(ucm_set_event_handler(UCM_EVENT_MMAP, 0, ignore, nullptr) == UCS_ERR_EXCEEDS_LIMIT);
    ucm_unset_event_handler(UCM_EVENT_MMAP, ignore, nullptr);
    REQUIRE(ucm_set_event_handler(UCM_EVENT_MMAP, 0, ignore, nullptr) == UCS_OK);
    ucm_global_opts.mmap_hook_mode = UCM_MMAP_HOOK_NONE;
    REQUIRE(ucm_set_event_handler(UCM_EVENT_MMAP, 0, ignore, nullptr) == UCS_ERR_UNSUPPORTED);
}
