// <ucm/api/ucm.h>, but for the memory calls and the options.
#include <atomic>

#include "base/attributes.h"
#include "compat/ucm/devices.h"
#include "compat/ucm/events.h"
#include "compat/ucm/handlers.h"
#include "compat/ucm/options.h"
#include "compat/ucm/self_test.h"

using namespace pinmalloc;
using namespace pinmalloc::ucm;

namespace {

// The events that the program has promised to raise itself.
constinit std::atomic<Events> external{0};

// A promise of external events speaks for one user of this interface, and may end or never be kept.
// So those events are raised all the same, and the promise counts only where that is impossible.
bool install(Events events) {
    const Events promised = external;
    const Events host = events & on::host_memory;
    const Events device = events & on::device_memory;
    if (ucm_global_opts.mmap_hook_mode == 0 && (host & ~promised) != 0) return false;
    return (start_raising(host) || (host & ~promised) == 0) &&
           (device == 0 || start_relaying_device_events() || (device & ~promised) == 0);
}

Status supported_if(bool works) { return works ? Status::ok : Status::unsupported; }

}  // namespace

extern "C" {

PINMALLOC_EXPORT Status ucm_set_event_handler(Events request, int priority, Callback* callback,
                                              void* argument) {
    const Events events = request & ~(flag_no_install | flag_existing_allocations);
    if ((events & ~(on::host_memory | on::device_memory)) != 0) return Status::invalid_parameter;
    if (events == 0) return Status::ok;
    if (callback == nullptr) return Status::invalid_parameter;
    if (ucm_global_opts.enable_events == 0) return Status::unsupported;
    if ((request & flag_no_install) == 0 && !install(events)) return Status::unsupported;
    const Status status = add_handler(events, priority, callback, argument);
    const Events existing = on::device_allocated | flag_existing_allocations;
    if (status == Status::ok && (request & existing) == existing) {
        tell_of_existing_device_memory(callback, argument);
    }
    return status;
}

PINMALLOC_EXPORT void ucm_unset_event_handler(Events events, Callback* callback, void* argument) {
    remove_handler(events, callback, argument);
}

PINMALLOC_EXPORT void ucm_set_external_event(Events events) { external |= events; }

PINMALLOC_EXPORT void ucm_unset_external_event(Events events) { external &= ~events; }

PINMALLOC_EXPORT Status ucm_test_events(Events events) {
    const Events own = events & ~external;
    return supported_if(install(own) && events_arrive(own & on::host_memory));
}

PINMALLOC_EXPORT Status ucm_test_external_events(Events events) {
    const Events theirs = events & external;
    return supported_if((theirs & on::device_memory) == 0 &&
                        events_arrive(theirs & on::host_memory));
}

PINMALLOC_EXPORT void ucm_vm_mmap(void* address, size_t length) {
    dispatch(on::vm_mapped, Range::at(address, length));
}

PINMALLOC_EXPORT void ucm_vm_munmap(void* address, size_t length) {
    dispatch(on::vm_unmapped, Range::at(address, length));
}

// pinmalloc's own hooks follow any dlopen.
PINMALLOC_EXPORT void* ucm_dlopen(const char* file, int flags) {
    return open_for_device_hooks(file, flags);
}

}  // extern "C"
