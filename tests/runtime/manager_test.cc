// What --with-memory-manager promises. Each case runs under the managers that it names.
#include <dlfcn.h>
#include <malloc.h>
#include <pinmalloc/malloc_wrapper.h>
#include <pinmalloc/pinmalloc.h>

#include <cerrno>
#include <cstring>
#include <string_view>
#include <thread>

#include "base/text.h"
#include "config.h"
#include "tests/support/recorder.h"

using namespace pinmalloc;
using Fate = test::PinnedPage::Fate;

namespace {

constexpr std::string_view manager = MEMORY_MANAGER;
constexpr bool replaces_malloc = manager == "bundled" || manager == "jemalloc";
constexpr unsigned all_rules = PINMALLOC_RULE_UNLOCKED | PINMALLOC_RULE_BRACKETED |
                               PINMALLOC_RULE_NOT_REENTERED | PINMALLOC_RULE_SAFE_MOMENTS |
                               PINMALLOC_RULE_DEFERRABLE;

void only_if(bool applies) {
    if (!applies) test::skip("does not apply to --with-memory-manager=" MEMORY_MANAGER);
}

void ignore(void* /*address*/, size_t /*length*/) {}

// Pins the middle of a block, frees it and trims.
Fate fate_of(void* block, Bytes size, test::Recorder& recorder) {
    memset(block, 1, size);
    test::PinnedPage page(static_cast<char*>(block) + size / 2);
    recorder.watch(page);
    free(block);
    malloc_trim(0);
    recorder.clear();
    return page.fate();
}

// Null unless jemalloc is the manager.
template <typename Function>
Function* from_jemalloc(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

template <typename T>
T control(const char* name) {
    T value{};
    size_t size = sizeof value;
    const auto mallctl = from_jemalloc<int(const char*, void*, size_t*, void*, size_t)>("mallctl");
    ck_assert_int_eq(mallctl(name, &value, &size, nullptr, 0), 0);
    return value;
}

Fate fate_in_arena(unsigned arena, test::Recorder& recorder) {
    const int flags = static_cast<int>(arena + 1) << 20;  // MALLOCX_ARENA
    return fate_of(from_jemalloc<void*(size_t, int)>("mallocx")(1_MiB, flags), 1_MiB, recorder);
}

}  // namespace

TEST(malloc_is_replaced_or_left_alone) {
    Dl_info info{};
    REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &info) != 0);
    ck_assert_int_eq(strstr(info.dli_fname, "libpinmalloc.so") != nullptr, replaces_malloc);
}

TEST(coverage_claims_only_what_the_manager_gives) {
    const unsigned coverage = pinmalloc_coverage();
    if (replaces_malloc) ck_assert((coverage & PINMALLOC_SEES_HEAP) != 0);
    ck_assert_uint_eq(coverage & all_rules, manager == "bundled" ? all_rules : 0);
    if (manager == "none") ck_assert_uint_eq(coverage, 0);
}

TEST(only_none_refuses_handlers) {
    const int expected = manager == "none" ? -1 : 0;
    ck_assert_int_eq(lam_register_free_handler(ignore), expected);
    ck_assert_int_eq(lam_register_free_handler(nullptr), expected);
    static test::ReportLog log;
    ck_assert_int_eq(pinmalloc_subscribe(test::ReportLog::handler, nullptr, &log), expected);
    if (expected == 0) return;
    ck_assert_int_eq(errno, ENOTSUP);
    ck_assert_ptr_nonnull(strstr(pinmalloc_last_error(), "--with-memory-manager=none"));
}

TEST(the_application_can_report) {
    only_if(manager != "none");
    static char buffer[100];
    const test::Recorder recorder;
    lam_handle_free(buffer, sizeof buffer);
    ck_assert(recorder.covered(Range::at(buffer, sizeof buffer)));
}

TEST(the_heap_is_heard_exactly_if_coverage_says_so) {
    only_if(manager != "none");
    test::Recorder recorder;
    const bool claimed = (pinmalloc_coverage() & PINMALLOC_SEES_HEAP) != 0;
    ck_assert(fate_of(malloc(64_MiB), 64_MiB, recorder) ==
              (claimed ? Fate::in_time : Fate::missed));
}

TEST(blocks_of_every_size_and_thread_are_reported_in_time) {
    only_if(replaces_malloc);
    test::Recorder recorder;
    for (Bytes size = 1_MiB; size <= 32_MiB; size *= 2) {
        std::thread([&] {
            REQUIRE(fate_of(pvalloc(size), size, recorder) == Fate::in_time);
        }).join();
    }
}

TEST(counters_follow_a_block) {
    only_if(replaces_malloc);
    void* block = memset(malloc(4_MiB), 1, 4_MiB);
    const Bytes used = pinmalloc_counter(PINMALLOC_USED_BYTES);
    const Bytes released = pinmalloc_counter(PINMALLOC_RELEASED_BYTES);
    ck_assert_uint_ge(used, 4_MiB);
    ck_assert_uint_ge(pinmalloc_counter(PINMALLOC_MAPPED_BYTES), used);
    free(block);
    malloc_trim(0);
    ck_assert_uint_le(pinmalloc_counter(PINMALLOC_USED_BYTES), used - 3_MiB);
    ck_assert_uint_ge(pinmalloc_counter(PINMALLOC_RELEASED_BYTES), released + 4_MiB);
}

TEST(every_arena_of_jemalloc_has_our_hooks_and_reports) {
    only_if(manager == "jemalloc");
    void* default_hooks = control<void*>("arena.0.extent_hooks");
    test::Recorder recorder;
    for (unsigned arena = 0; arena < control<unsigned>("arenas.narenas"); ++arena) {
        ck_assert_ptr_ne(control<void*>(format_text("arena.%u.extent_hooks", arena).data()),
                         default_hooks);
        ck_assert(fate_in_arena(arena, recorder) == Fate::in_time);
    }
}

TEST(an_arena_of_jemalloc_that_is_created_later_reports) {
    only_if(manager == "jemalloc");
    test::Recorder recorder;
    ck_assert(fate_in_arena(control<unsigned>("arenas.create"), recorder) == Fate::in_time);
}
