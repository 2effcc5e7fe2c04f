#include "compat/ucm/devices.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/guards.h"
#include "compat/ucm/handlers.h"
#include "compat/ucm/neighbour.h"

namespace pinmalloc::ucm {
namespace {

bool is_defined(const char* name) {
    const bool found = dlsym(RTLD_DEFAULT, name) != nullptr;
    if (!found) dlerror();
    return found;
}

struct Gpu {
    const char* node;  // With this there, the program may load the driver at any time.
    const char* driver;
    std::array<const char*, 2> functions;  // Of its run time and of its driver.
    const char* ucx_module;

    bool within_reach() const {
        return (node != nullptr && access(node, F_OK) == 0) || loaded_library(driver) != nullptr ||
               std::ranges::any_of(functions, is_defined);
    }
    bool unwatched() const { return within_reach() && loaded_library(ucx_module) == nullptr; }
};

// Intel's GPUs share their nodes with every graphics chip.
constexpr std::array gpus{
    Gpu{"/dev/nvidiactl", "libcuda.so.1", {"cudaMalloc", "cuMemAlloc_v2"}, "libucm_cuda.so.0"},
    Gpu{"/dev/kfd", "libhsa-runtime64.so.1", {"hipMalloc", "hsa_init"}, "libucm_rocm.so.0"},
    Gpu{nullptr, "libze_loader.so.1", {"zeMemAllocDevice", "zeInit"}, "libucm_ze.so.0"},
};

using SetHandler = Status(Events request, int priority, Callback* callback, void* argument);
using UnsetHandler = void(Events events, Callback* callback, void* argument);
using Open = void*(const char* file, int flags);

constinit std::atomic<bool> relaying{false};
constinit std::atomic<Open*> ucx_dlopen{nullptr};

void relay(Events type, Event* event, void* /*argument*/) { dispatch(type, *event, any_priority); }

// The first request has UCX load its modules. Those of 1.10 also raise VM_UNMAPPED.
void ask_ucx() {
    // First: the modules turn every dlopen, ours too, into ucm_dlopen.
    ucx_dlopen = ucx_definition<Open>("ucm_dlopen");
    auto* set = ucx_definition<SetHandler>("ucm_set_event_handler");
    relaying = set != nullptr && set(on::device_memory, 0, relay, nullptr) == Status::ok &&
               set(on::vm_unmapped | flag_no_install, 0, relay, nullptr) == Status::ok;
}

}  // namespace

bool start_relaying_device_events() {
    const KeepErrno keep_errno;
    if (std::ranges::none_of(gpus, &Gpu::within_reach)) return true;
    if (loaded_library("libucm.so.0") == nullptr) return false;
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ask_ucx);
    return relaying && std::ranges::none_of(gpus, &Gpu::unwatched);
}

void tell_of_existing_device_memory(Callback* callback, void* argument) {
    if (!relaying) return;
    const Events request = on::device_allocated | flag_no_install | flag_existing_allocations;
    ucx_definition<SetHandler>("ucm_set_event_handler")(request, 0, callback, argument);
    ucx_definition<UnsetHandler>("ucm_unset_event_handler")(request, callback, argument);
}

void* open_for_device_hooks(const char* file, int flags) {
    Open* const open = ucx_dlopen;
    return open != nullptr ? open(file, flags) : dlopen(file, flags);
}

}  // namespace pinmalloc::ucm
