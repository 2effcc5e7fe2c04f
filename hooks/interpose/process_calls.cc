// libc's functions that release nothing, but change what the heap should do.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdio>

#include "elf/next.h"
#include "hooks/calls/effects.h"
#include "hooks/calls/host.h"
#include "hooks/patch/machine.h"

using namespace pinmalloc;
using namespace pinmalloc::hooks;

namespace {

template <elf::Name name, typename Function>
Function* before_child(int wait_options = 0) {
    const KeepErrno keep_errno;
    if ((wait_options & WNOHANG) == 0) host.note_event(Event::child);
    return elf::next<name, Function>();
}

}  // namespace

// Like libc's, it takes five arguments whether or not they were given.
PINMALLOC_WRAPPER int pinmalloc_wrap_prctl(int option, long a, long b, long c, long d) {
    note_events(Call::of(SYS_prctl, option, a, b));
    return elf::next<"prctl", int(int, ...)>()(option, a, b, c, d);
}

// posix_spawn has two ABIs, so it cannot be wrapped. But its caller either sets pipes up, or waits.
PINMALLOC_WRAPPER int pinmalloc_wrap_posix_spawn_file_actions_init(void* actions) {
    return before_child<"posix_spawn_file_actions_init", int(void*)>()(actions);
}

PINMALLOC_WRAPPER pid_t pinmalloc_wrap_wait(int* status) {
    return before_child<"wait", pid_t(int*)>()(status);
}

PINMALLOC_WRAPPER pid_t pinmalloc_wrap_waitpid(pid_t child, int* status, int options) {
    return before_child<"waitpid", pid_t(pid_t, int*, int)>(options)(child, status, options);
}

PINMALLOC_WRAPPER pid_t pinmalloc_wrap_wait4(pid_t child, int* status, int options, void* usage) {
    return before_child<"wait4", pid_t(pid_t, int*, int, void*)>(options)(child, status, options,
                                                                          usage);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_waitid(int type, id_t child, void* status, int options) {
    return before_child<"waitid", int(int, id_t, void*, int)>(options)(type, child, status,
                                                                       options);
}

PINMALLOC_WRAPPER int pinmalloc_wrap_system(const char* command) {
    return before_child<"system", int(const char*)>()(command);
}

PINMALLOC_WRAPPER FILE* pinmalloc_wrap_popen(const char* command, const char* mode) {
    return before_child<"popen", FILE*(const char*, const char*)>()(command, mode);
}

// vfork returns twice on one stack, so it can only be jumped to.
[[gnu::used]] void* machine::pinmalloc_route_vfork() { return before_child<"vfork", void>(); }
