// --with-memory-manager=jemalloc: jemalloc serves malloc, and its extent hooks report.
//
// Its archive is linked in. As a shared dependency it would come after libc in the order of lookup,
// and so serve nobody.
#include <jemalloc/jemalloc.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>

#include <cerrno>
#include <cstdint>

#include "base/attributes.h"
#include "base/text.h"
#include "dispatch/dispatcher.h"
#include "dispatch/participants.h"
#include "hooks/patch/patcher.h"
#include "runtime/memory_manager.h"

namespace pinmalloc::memory_manager {
namespace {

// Zero if this jemalloc has no such control.
template <typename T>
T control(const char* name) {
    T value{};
    std::size_t size = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
    return mallctl(name, &value, &size, nullptr, 0) == 0 ? value : T{};
}

template <typename T>
Bytes pages_in_all_arenas(const char* name) {
    const Text full_name = format_text("stats.arenas.%d.%s", MALLCTL_ARENAS_ALL, name);
    return control<T>(full_name.data()) * control<Bytes>("arenas.page");
}

constinit extent_hooks_t* default_hooks = nullptr;
constinit extent_hooks_t reporting_hooks{};

void find_default_hooks() {
    if (default_hooks == nullptr) default_hooks = control<extent_hooks_t*>("arena.0.extent_hooks");
}

template <extent_purge_t* extent_hooks_t::*purge>
bool report_purge(extent_hooks_t* /*hooks*/, void* extent, Bytes size, Bytes offset, Bytes length,
                  unsigned arena) {
    if (default_hooks->*purge == nullptr) return true;  // jemalloc's word for failure.
    return report_around(Range::at(address_of(extent) + offset, length), [&](Range) {
        return (default_hooks->*purge)(default_hooks, extent, size, offset, length, arena);
    });
}

void report_destroy(extent_hooks_t* /*hooks*/, void* extent, Bytes size, bool committed,
                    unsigned arena) {
    report_around(Range::at(extent, size), [&](Range) {
        default_hooks->destroy(default_hooks, extent, size, committed, arena);
    });
}

// jemalloc creates most arenas on first use, and creates them now if they are given hooks; but the
// arena for huge blocks has to be used first.
void create_huge_arena() {
    const auto threshold = control<Bytes>("opt.oversize_threshold");
    if (void* block = threshold != 0 ? mallocx(threshold, 0) : nullptr) dallocx(block, 0);
}

// An arena that the program creates later, or gives its own hooks, is left to the hooked calls.
void hook_every_arena() {
    find_default_hooks();
    reporting_hooks = *default_hooks;
    // These two mostly decline, which is only known after the report. Then a purge follows anyway.
    reporting_hooks.dalloc = nullptr;
    reporting_hooks.decommit = nullptr;
    reporting_hooks.destroy = report_destroy;
    reporting_hooks.purge_lazy = report_purge<&extent_hooks_t::purge_lazy>;
    reporting_hooks.purge_forced = report_purge<&extent_hooks_t::purge_forced>;

    create_huge_arena();
    const auto arenas = control<unsigned>("arenas.narenas");
    for (unsigned arena = 0; arena < arenas; ++arena) {
        const Text name = format_text("arena.%u.extent_hooks", arena);
        extent_hooks_t* hooks = &reporting_hooks;
        // A thread that creates the arena at this moment wins, and the write has to be repeated.
        while (control<extent_hooks_t*>(name.data()) == default_hooks) {
            if (mallctl(name.data(), nullptr, nullptr, &hooks, sizeof(extent_hooks_t*)) != 0) break;
        }
    }
}

// libc allocates a CPU set with the process's malloc, however our own calls were bound.
bool serves_malloc() {
    const auto before = control<std::uint64_t>("thread.allocated");
    CPU_FREE(CPU_ALLOC(1));
    return control<std::uint64_t>("thread.allocated") != before;
}

}  // namespace

// Before the program can give arena 0 hooks of its own.
void prepare() { find_default_hooks(); }

Standing start() {
    static constinit Role role = Role::displaced;
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] {
        if (!serves_malloc()) return;
        hook_every_arena();
        // Unlike our own heap, jemalloc does not tell us of a thread that libc has started itself.
        hooks::note_bypass(PINMALLOC_SEES_LIBC);
        role = Role::in_charge;
    });
    return {role, 0};
}

std::size_t counter(pinmalloc_counter_id id) {
    std::uint64_t epoch = 1;  // Any write refreshes the statistics.
    mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch);
    switch (id) {
        case PINMALLOC_MAPPED_BYTES:
            return control<Bytes>("stats.mapped") + control<Bytes>("stats.retained");
        case PINMALLOC_USED_BYTES: return control<Bytes>("stats.active");
        case PINMALLOC_RETAINED_BYTES: return pages_in_all_arenas<std::size_t>("pdirty");
        case PINMALLOC_RELEASED_BYTES: return pages_in_all_arenas<std::uint64_t>("dirty_purged");
        default: return 0;
    }
}

bool holds(Range /*range*/) { return false; }

Range pinnable_around(Range /*pages*/, Range /*window*/) { return {}; }

void note_mark(Range /*range*/, Mark /*mark*/) {}

void note_event(Event /*event*/) {}

}  // namespace pinmalloc::memory_manager

// jemalloc lacks these, and glibc's would work on the wrong heap.
using namespace pinmalloc;

extern "C" PINMALLOC_EXPORT void cfree(void* block) { free(block); }

PINMALLOC_EXPORT void* pvalloc(size_t size) noexcept {
    const Bytes rounded = align_up(size, page_size());
    if (rounded >= size) return valloc(rounded);
    errno = ENOMEM;
    return nullptr;
}

PINMALLOC_EXPORT int malloc_trim(size_t /*pad*/) noexcept {
    const Bytes before = memory_manager::counter(PINMALLOC_RELEASED_BYTES);
    mallctl("thread.tcache.flush", nullptr, nullptr, nullptr, 0);
    mallctl(format_text("arena.%d.purge", MALLCTL_ARENAS_ALL).data(), nullptr, nullptr, nullptr, 0);
    return trim_participants() || memory_manager::counter(PINMALLOC_RELEASED_BYTES) != before ? 1
                                                                                              : 0;
}
