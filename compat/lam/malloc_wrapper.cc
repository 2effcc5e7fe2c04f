// <pinmalloc/malloc_wrapper.h>
//
// An MPI may define these three functions itself, with a slot of its own, as LAM does when it is
// built for an external allocator. So ours are weak, and its lam_handle_free is told of releases.
#include <dlfcn.h>
#include <pinmalloc/malloc_wrapper.h>

#include <array>
#include <utility>

#include "base/attributes.h"
#include "base/message.h"
#include "dispatch/dispatcher.h"
#include "dispatch/last_error.h"
#include "elf/image.h"
#include "elf/search_order.h"
#include "runtime/compat.h"
#include "runtime/memory_manager.h"
#include "runtime/watching.h"

using namespace pinmalloc;

namespace {

void call_free_handler(void* address, size_t length, void* handler) {
    reinterpret_cast<lam_memory_unpin_t*>(handler)(address, length);
}

Subscriber slot_with(lam_memory_unpin_t* handler) {
    return {
        .before = call_free_handler, .context = reinterpret_cast<void*>(handler), .classic = true};
}

// The MPI's lam_handle_free: in front of ours in the order of lookup, or behind it.
constinit std::array<lam_memory_unpin_t*, 2> foreign_definitions{};

// What seems foreign can lead back here: a program's PLT entry, or a second copy of pinmalloc.
[[gnu::used]] PINMALLOC_THREAD_LOCAL Range being_fed;

void feed_foreign_definitions(void* address, size_t length, void* /*context*/) {
    const Range outer = std::exchange(being_fed, Range::at(address, length));
    for (lam_memory_unpin_t* handle_free : foreign_definitions) {
        if (handle_free != nullptr) handle_free(address, length);
    }
    being_fed = outer;
}

}  // namespace

// A second name for our lam_handle_free, which no other definition can take.
extern "C" void pinmalloc_handle_free(void* address, size_t length) {
    const Range range = Range::at(address, length);
    if (!range.empty() && range == being_fed) return;
    const Report report(range);
}

namespace {

// An MPI whose own allocator has displaced ours feeds itself.
bool needs_feeding(lam_memory_unpin_t* handle_free) {
    const auto image = elf::image_at(reinterpret_cast<void*>(handle_free));
    return image && image->object().defines("lam_handle_free") &&
           image->object().definition("malloc") != elf::first_definition("malloc");
}

}  // namespace

void lam::start() {
    auto& [in_front, behind] = foreign_definitions;
    lam_memory_unpin_t* volatile const in_use = lam_handle_free;  // Only the linker can tell.
    if (in_use != pinmalloc_handle_free) in_front = in_use;
    // DMTCP's dlsym(RTLD_NEXT) hangs in the constructors that run before its own.
    behind = reinterpret_cast<lam_memory_unpin_t*>(elf::interposes("munmap")
                                                       ? elf::next_definition("lam_handle_free")
                                                       : dlsym(RTLD_NEXT, "lam_handle_free"));
    if (behind == nullptr) dlerror();
    if (in_front == nullptr && behind == nullptr) return;

    using memory_manager::Role;
    const Role role = memory_manager::start().role;
    for (lam_memory_unpin_t*& handle_free : foreign_definitions) {
        if (role == Role::displaced && !needs_feeding(handle_free)) handle_free = nullptr;
    }
    if (role == Role::none || (in_front == nullptr && behind == nullptr)) return;
    // It may have come with us in a dlopen. The loader keeps the one in front.
    if (!elf::interposes("munmap")) elf::keep_loaded(reinterpret_cast<void*>(behind));
    if (const Failure failure =
            runtime::watch_and_subscribe({.before = feed_foreign_definitions, .classic = true})) {
        warn("this MPI's lam_handle_free will hear of no release: %s", failure.reason);
    }
}

[[gnu::weak]] PINMALLOC_EXPORT void lam_register_free_handler_init() {}

[[gnu::weak]] PINMALLOC_EXPORT int lam_register_free_handler(lam_memory_unpin_t* func) {
    if (func != nullptr) return to_status(runtime::watch_and_subscribe(slot_with(func)));
    // Callers pass NULL to ask whether hooks exist, so an empty slot is no error, but blindness is.
    (void)unsubscribe(slot_with(nullptr));
    return to_status(runtime::start_watching());
}

[[gnu::weak, gnu::alias("pinmalloc_handle_free")]] PINMALLOC_EXPORT void lam_handle_free(
    void* buf, size_t length);
