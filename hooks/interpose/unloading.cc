// Only the loader knows which objects a dlclose will unmap. But each of them calls __cxa_finalize
// as the last of its destructors, so that is where it is reported.
#include "hooks/interpose/unloading.h"

#include "elf/new_objects.h"
#include "elf/next.h"
#include "hooks/patch/patcher.h"
#include "report/report_set.h"

namespace pinmalloc::hooks {
namespace {

constinit std::atomic<std::size_t> permanent_objects{0};

// Those of this thread's outermost dlclose, which also unmaps what a nested one has closed.
PINMALLOC_THREAD_LOCAL ReportSet* closing = nullptr;

// The rare objects that were linked without the C start files might go with any dlclose. They are
// found one at a time, so that no handler runs under the loader's lock.
void report_silent_objects(ReportSet& reports) {
    for (Range last;;) {
        Range found{UINTPTR_MAX, UINTPTR_MAX};
        std::size_t index = 0;
        elf::for_each_image([&](const elf::Image& image) {
            if (index++ < permanent_objects || image.object().reference_to("__cxa_finalize"))
                return;
            const Range range = image.range();
            if (range.begin >= last.end && range.begin < found.begin) found = range;
        });
        if (found.empty()) return;
        reports.add(last = found);
    }
}

}  // namespace

void start_watching_unloads() {
    if (elf::interposes("dlclose")) note_permanent_objects();
}

void note_permanent_objects() {
    if (permanent_objects == 0) permanent_objects = elf::count_objects();
}

PINMALLOC_WRAPPER int pinmalloc_wrap_dlclose(void* handle) {
    auto* const close = elf::next<"dlclose", int(void*)>();
    if (!anyone_watches() || closing != nullptr || libc_is_patched()) return close(handle);
    elf::announce_new_objects();
    ReportSet reports;
    report_silent_objects(reports);
    closing = &reports;
    const int status = close(handle);
    closing = nullptr;
    return status;
}

PINMALLOC_WRAPPER void pinmalloc_wrap___cxa_finalize(void* object) {
    elf::next<"__cxa_finalize", void(void*)>()(object);
    if (closing == nullptr) return;
    if (const std::optional<elf::Image> image = elf::image_at(object)) closing->add(image->range());
}

}  // namespace pinmalloc::hooks
