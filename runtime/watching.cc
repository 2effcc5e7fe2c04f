#include "runtime/watching.h"

#include <array>
#include <atomic>
#include <cerrno>

#include "base/settings.h"
#include "dispatch/coverage.h"
#include "elf/search_order.h"
#include "hooks/calls/files.h"
#include "hooks/interpose/neighbours.h"
#include "hooks/interpose/unloading.h"
#include "hooks/patch/patcher.h"
#include "hooks/relocate/redirect.h"
#include "runtime/memory_manager.h"
#include "runtime/probes.h"

namespace pinmalloc::runtime {
namespace {

using namespace hooks;
using memory_manager::Role;

struct Sight {
    unsigned flags = 0;
    Failure blindness;  // The first reason why a handler would miss releases that it must hear of.

    void add(unsigned flag, Failure failure) {
        if (!failure) flags |= flag;
        if (!blindness) blindness = failure;
    }
};

// Installs what this process needs, and then looks at what has come of it.
Sight look(Role role) {
    const KeepErrno keep_errno;
    const bool own_heap = role == Role::in_charge;
    const bool wrapped = elf::interposes("pthread_create");
    const bool interposed = elf::fully_static() || elf::interposes("munmap");

    start_patching_for_bypasses();
    const Failure unpatched = own_heap && wrapped ? Failure{} : patch_libc();
    if (!unpatched) start_watching_unloads();
    record_first_objects();
    const bool maps_known = start_tracking_files();
    if (!own_heap && !unpatched) record_break_from_proc();

    Sight sight;
    if (own_heap) {
        sight.flags = PINMALLOC_SEES_HEAP;
    } else {
        sight.add(PINMALLOC_SEES_HEAP, unpatched ? unpatched : probe_foreign_allocator());
    }
    sight.add(PINMALLOC_SEES_MAPPINGS, unpatched && !interposed ? unpatched : probe_mappings());
    if (!interposed && !maps_known) {
        sight.add(PINMALLOC_SEES_FILES,
                  {ENOTSUP,
                   "/proc/self/maps cannot be read, so the files that were mapped before "
                   "pinmalloc was loaded are unknown; mount /proc, or link or preload it"});
    } else if (wrapped || (!unpatched && patches_see_files())) {
        sight.flags |= PINMALLOC_SEES_FILES;
    }
    if (wrapped || !unpatched) sight.flags |= PINMALLOC_SEES_SYSCALL | PINMALLOC_SEES_LIBC;
    return sight;
}

// Probes make real calls, so they run only until one thread has published what they found.
Sight sight(Role role) {
    // UCX can displace the heap at any time.
    static constinit std::array<std::atomic<unsigned>, 2> flags_by_role{};
    std::atomic<unsigned>& flags = flags_by_role[role == Role::in_charge ? 0 : 1];
    if (const unsigned known = flags; known != 0) return {known, {}};
    const Sight found = look(role);
    if (!found.blindness) flags = found.flags;
    return found;
}

// The memory manager does not notice when calls are taken from it after its start.
memory_manager::Standing current_standing() {
    memory_manager::Standing standing = memory_manager::start();
    if (standing.role != Role::in_charge) return standing;
    if (ucx_serves_malloc()) return {Role::displaced, 0};
    // Every caller then looks like the replacement.
    if (is_redirected("free") || is_redirected("realloc")) {
        standing.rules &= ~PINMALLOC_RULE_SAFE_MOMENTS;
    }
    return standing;
}

}  // namespace

unsigned coverage() {
    if (settings().disable) return 0;
    const auto [role, rules] = current_standing();
    if (role == Role::none) return 0;
    const unsigned flags = sight(role).flags | (role == Role::in_charge ? rules : 0);
    return flags & ~dropped_coverage();
}

Failure start_watching() {
    if (settings().disable) return {ENOTSUP, "PINMALLOC_DISABLE is set"};
    const Role role = current_standing().role;
    if (role == Role::none) return {ENOTSUP, "pinmalloc was built with --with-memory-manager=none"};
    const Failure blindness = sight(role).blindness;
    return role == Role::application ? Failure{} : blindness;
}

}  // namespace pinmalloc::runtime
