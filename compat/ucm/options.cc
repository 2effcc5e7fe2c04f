// ucm_global_opts. UCX's own libraries bind to this one, and each version has its own idea of the
// size: 48 bytes up to 1.15, and 72 in 1.22.
#include "compat/ucm/options.h"

#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/units.h"
#include "compat/ucm/neighbour.h"

using namespace pinmalloc;
using namespace pinmalloc::ucm;

extern "C" {
[[gnu::used]] constinit struct RoomyOptions {
    Options oldest;
    std::array<char, 256 - sizeof(Options)> later{};
} pinmalloc_ucm_options;
}

// The symbol states the oldest size. A program may have a copy of that size, and the loader
// complains at every start about an original that is larger.
static_assert(sizeof(Options) == 48);
asm(".globl ucm_global_opts\n"
    ".type ucm_global_opts, %object\n"
    ".set ucm_global_opts, pinmalloc_ucm_options\n"
    ".size ucm_global_opts, 48");

namespace {

Bytes size_of_symbol_at(const void* address) {
    Dl_info unused;
    void* symbol = nullptr;
    if (dladdr1(address, &unused, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) {
        return sizeof(Options);
    }
    return static_cast<const ElfW(Sym)*>(symbol)->st_size;
}

// What the process's UCX passes, as far as the definition in force has room.
Bytes size_to_copy() {
    const void* in_force = &ucm_global_opts;
    asm("" : "+r"(in_force));  // The compiler takes two names for two addresses.
    const Bytes room =
        in_force == &pinmalloc_ucm_options ? sizeof(RoomyOptions) : size_of_symbol_at(in_force);
    return std::min(room, size_of_symbol_at(ucx_definition<Options>("ucm_global_opts")));
}

// UCX's libucm patches libc when it starts, unless events are off. If it were left to start on its
// first use, other threads would be running.
void start_ucx_without_hooks() {
    auto* start = ucx_definition<void()>("ucm_library_init");
    if (start == nullptr) return;
    const int enabled = std::exchange(ucm_global_opts.enable_events, 0);
    start();
    ucm_global_opts.enable_events = enabled;
}

}  // namespace

// From UCX 1.13 on, the constructor of libucs calls this.
extern "C" PINMALLOC_EXPORT void ucm_set_global_opts(const Options* options) {
    if (options == nullptr) return;
    memmove(static_cast<void*>(&ucm_global_opts), options, size_to_copy());
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_ucx_without_hooks);
}
