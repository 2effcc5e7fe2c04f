// libfabric's caches listen to one monitor. Ours takes the place of `memhooks`, which patches libc
// and so sees a part of what we see. It never replaces `userfaultfd` or `kdreg2`, which are told by
// the kernel, of inline system calls too.
#include "compat/feeder/stack.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/pool.h"
#include "base/wiped_in_child.h"
#include "compat/libfabric/abi.h"
#include "dispatch/coverage.h"
#include "elf/search_order.h"
#include "runtime/watching.h"

namespace pinmalloc::feeder {
namespace {

// 1.13 is the first to import a monitor, but can deadlock with one.
constexpr std::uint32_t oldest_version = fabric::version(1, 14);
constexpr std::uint32_t first_unknown_version = fabric::version(3, 0);

constexpr unsigned seen_by_memhooks =
    PINMALLOC_SEES_HEAP | PINMALLOC_SEES_MAPPINGS | PINMALLOC_SEES_LIBC;

// getpid, with no system call.
constinit WipedInChild<std::atomic<pid_t>> known_process;
pid_t this_process() {
    if (known_process.value == 0) known_process.value = getpid();
    return known_process.value;
}

struct Monitor : fabric::Monitor {
    std::atomic<bool> has_caches{false};
    // In a child, a thread that it lacks may hold libfabric's lock for good. So only the process
    // that found the copy, or in which the monitor last started, may enter it.
    std::atomic<pid_t> owner{this_process()};
    decltype(munmap)* libc_munmap = nullptr;

    bool is_inherited() const { return owner != this_process(); }
};
constinit Arena arena;

Monitor& own(fabric::Monitor* monitor) { return *static_cast<Monitor*>(monitor); }

int start(fabric::Monitor* monitor) {
    own(monitor).owner = this_process();
    own(monitor).has_caches = true;
    return 0;
}

// Without this, libfabric keeps no new registration, and uses no old one.
bool tells_enough(fabric::Monitor* monitor, const void* /*address*/, std::size_t /*length*/) {
    return (dropped_coverage() & seen_by_memhooks) == 0 && !own(monitor).is_inherited();
}

constexpr fabric::MonitorOperations operations{
    .size = sizeof(fabric::MonitorOperations),
    .start = start,
    .stop = [](fabric::Monitor* monitor) { own(monitor).has_caches = false; },
    .subscribe = [](auto... arguments) { return tells_enough(arguments...) ? 0 : -ENOTSUP; },
    .unsubscribe = [](auto*, const void*, std::size_t) {},
    .valid = tells_enough,
};

// `memhooks` runs after all where the user asks for it by name, or where a cache is older than our
// monitor. It has no entry but its patches, and tells the caches before it calls the kernel. So it
// gets a munmap that the kernel refuses, for an address that is not a page's.
void invalidate(void* target, Range range) {
    auto* monitor = static_cast<Monitor*>(target);
    if (monitor->is_inherited()) return;
    if (monitor->has_caches) {
        monitor->imported->notify(monitor, range.pointer(), range.size());
    } else {
        monitor->libc_munmap(pointer_to(range.begin + 1), range.size() - 1);
    }
}

// A libfabric that is built for debugging asserts at exit that no monitor is imported.
void withdraw(void* target) {
    auto* monitor = static_cast<Monitor*>(target);
    if (monitor->imported == nullptr || monitor->has_caches || monitor->is_inherited()) return;
    monitor->handle.operations->close(&monitor->handle);
}

bool holds_text(const elf::Image& image, std::string_view text) {
    bool found = false;
    image.for_each_constant_segment([&](Range segment) {
        found =
            found || memmem(segment.pointer(), segment.size(), text.data(), text.size()) != nullptr;
    });
    return found;
}

// To ask libfabric for its default would have it read its variables now, before the MPI has set
// them. But the texts of its help and its warnings depend on how it was built.
bool has_memhooks_by_default(const elf::Image& image) {
    constexpr std::array signs_of_another{"uffd is the default", "kdreg2 is the default",
                                          "disabled is the default",
                                          "memhooks monitor not available"};
    return access("/dev/kdreg2", F_OK) != 0 &&
           std::ranges::none_of(signs_of_another,
                                [&](const char* sign) { return holds_text(image, sign); });
}

// libfabric ignores a name that it does not know.
bool would_use_memhooks(std::string_view chosen, const elf::Image& image) {
    if (chosen == "userfaultfd" || chosen == "uffd" || chosen == "kdreg2") return false;
    return chosen == "memhooks" || has_memhooks_by_default(image);
}

// libfabric reads FI_MR_CACHE_MONITOR later, so what the program puts there still wins.
void offer(Monitor& monitor, fabric::Open* open) {
    fabric::Handle* caches = nullptr;
    if (open(oldest_version, "mr_cache", nullptr, 0, 0, &caches, nullptr) != 0) return;
    monitor.handle.type = fabric::monitor_type;
    monitor.exported = &operations;
    caches->operations->bind(caches, &monitor.handle, 0);
    caches->operations->close(caches);
}

Connection connect(const elf::Image& image) {
    const elf::Object object = image.object();
    const std::uint32_t version =
        reinterpret_cast<fabric::GetVersion*>(object.definition("fi_version"))();
    auto* open = reinterpret_cast<fabric::Open*>(object.definition("fi_open"));
    const Text name = format_text("%u.%u", version >> 16, version & 0xffff);
    if (version < oldest_version || version >= first_unknown_version || open == nullptr) {
        return {.version = name};
    }
    const char* const variable = getenv("FI_MR_CACHE_MONITOR");
    const std::string_view chosen = variable != nullptr ? variable : "";
    if (chosen == "disabled" || !would_use_memhooks(chosen, image)) return {.obstacle = nullptr};
    known_process.arm();
    auto* monitor = arena.make<Monitor>();
    if (monitor == nullptr) return {.version = name, .obstacle = "out of memory"};
    monitor->libc_munmap = reinterpret_cast<decltype(munmap)*>(elf::next_definition("munmap"));
    // Beside a choice by name, ours would not be used, but would keep out Open MPI's, which is.
    if (chosen != "memhooks" && (runtime::coverage() & seen_by_memhooks) == seen_by_memhooks) {
        offer(*monitor, open);
    }
    return {.invalidate = invalidate, .target = monitor, .close = withdraw, .version = name};
}

}  // namespace

constinit const Stack libfabric{"libfabric", "fi_version", connect};

}  // namespace pinmalloc::feeder
