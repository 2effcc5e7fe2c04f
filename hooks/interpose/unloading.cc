// Only the loader knows which objects a dlclose will unmap. But each of them calls __cxa_finalize
// as the last of its destructors, so that is where it is reported.
#include "hooks/interpose/unloading.h"

#include <cxxabi.h>

#include "dispatch/report_set.h"
#include "elf/new_objects.h"
#include "elf/next.h"
#include "hooks/calls/functions.h"
#include "hooks/calls/mappings.h"
#include "hooks/patch/patcher.h"

namespace pinmalloc::hooks {
namespace {

// How many were there when we began to watch. They lead the loader's list.
constinit std::atomic<std::size_t> first_objects{0};
// One that was linked without the C start files goes without calling __cxa_finalize.
constinit std::atomic<bool> some_object_goes_silently{false};
constinit std::atomic<bool> some_object_was_closed{false};
constinit std::atomic<bool> some_object_calls_past_us{false};
constinit std::atomic<bool> exiting{false};

// Those of this thread's outermost dlclose, which also unmaps what a nested one has closed.
PINMALLOC_THREAD_LOCAL ReportSet* closing = nullptr;

// Before glibc 2.34 libpthread does so for stacks and semaphores, which have reports of their own.
bool calls_private_names(const elf::Object& object) {
    if (!object.uses_version("GLIBC_PRIVATE") || object.defines("__pthread_get_minstack"))
        return false;
    bool found = false;
    object.for_each_reference([&](const auto& each) { found |= is_private_name(each.name); });
    return found;
}

void after_objects() {
    if (some_object_calls_past_us.exchange(false)) note_bypass(PINMALLOC_SEES_MAPPINGS);
}

// Unless libc is patched, those are the ones that the program started with, which never go.
bool is_among_first(const elf::Image& image) {
    bool found = false;
    std::size_t index = 0;
    elf::for_each_image([&](const elf::Image& each) {
        found |= index++ < first_objects && each.range() == image.range();
    });
    return found;
}

void record_object(const elf::Image& image) {
    if (calls_private_names(image.object())) some_object_calls_past_us = true;
    static constexpr std::array finalize{"__cxa_finalize"};
    if (!libc_is_patched() && !image.object().takes_address_of(finalize) &&
        !is_among_first(image)) {
        some_object_goes_silently = true;
    } else if (closing == nullptr) {  // Otherwise it may have had its __cxa_finalize already.
        image.for_each_segment(PF_W, [](Range data) { record(data.whole_pages(), Kind::object); });
    }
}

}  // namespace

void start_watching_unloads() {
    static constinit elf::ObjectListener listener{record_object, after_objects};
    if (first_objects != 0) return;
    if (!elf::fully_static() && !elf::interposes("dlclose") && !libc_is_patched()) return;
    elf::with_list_locked([] {
        if (first_objects != 0) return;
        elf::for_each_image([](const elf::Image& /*image*/) { ++first_objects; });
        listener.objects_seen = elf::objects_ever_loaded();
        elf::listen(listener);
    });
}

// What the program has mapped over an object's data meanwhile stays on record.
void record_first_objects() {
    static constinit std::atomic<std::size_t> recorded{0};
    const auto record_data = [](Range data) {
        for_each_recorded(data.whole_pages(),
                          [](Range run, Kind kind, const FileMapping& /*file*/) {
                              if (kind == Kind::unknown) record(run, Kind::object);
                          });
    };
    std::size_t index = 0;
    elf::for_each_image([&](const elf::Image& image) {
        if (index++ != recorded || recorded == first_objects) return;
        if (calls_private_names(image.object())) some_object_calls_past_us = true;
        image.for_each_segment(PF_W, record_data);
        ++recorded;
    });
    after_objects();
}

PINMALLOC_WRAPPER int pinmalloc_wrap_dlclose(void* handle) {
    auto* const close = elf::next<"dlclose", int(void*)>();
    if (closing != nullptr) return close(handle);
    // It runs before the loader's own handler, which calls the destructors of all objects.
    if (!some_object_was_closed.exchange(true))
        abi::__cxa_atexit([](void* /*unused*/) { exiting = true; }, nullptr, nullptr);
    elf::announce_new_objects();
    if (some_object_goes_silently) note_bypass(PINMALLOC_SEES_LIBC);
    ReportSet reports;
    closing = &reports;
    const int status = close(handle);
    closing = nullptr;
    return status;
}

PINMALLOC_WRAPPER void pinmalloc_wrap___cxa_finalize(void* object) {
    elf::next<"__cxa_finalize", void(void*)>()(object);
    const std::optional<elf::Image> image =
        closing != nullptr || !exiting ? elf::image_at(object) : std::nullopt;
    if (!image || libc_is_patched()) return;
    record(image->range(), Kind::unknown);
    if (closing != nullptr) return closing->add(image->range());
    // It has outlived its dlclose, and goes in a later clean-up of the loader's, such as that of a
    // failed dlopen. Only a patch of the loader sees where that ends.
    if (some_object_was_closed && anyone_watches()) note_bypass(PINMALLOC_SEES_LIBC);
}

}  // namespace pinmalloc::hooks
