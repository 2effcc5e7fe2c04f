#include "hooks/interpose/monitors.h"

#include <linux/ioctl.h>
#include <linux/userfaultfd.h>

#include "base/attributes.h"
#include "base/raw_syscall.h"
#include "dispatch/dispatcher.h"
#include "elf/image.h"
#include "elf/search_order.h"

namespace pinmalloc::hooks {
namespace {

constinit std::atomic<std::uint64_t> candidates{0};  // One bit for each descriptor, modulo 64.
constinit std::atomic<ssize_t (*)(int, void*, size_t)> real_read{nullptr};
PINMALLOC_THREAD_LOCAL bool is_monitor = false;

std::uint64_t bit_of(int descriptor) {
    return std::uint64_t{1} << static_cast<unsigned>(descriptor) % 64;
}

ssize_t watched_read(int descriptor, void* buffer, size_t size) {
    // The number may have passed to another file, which would not know this request.
    if (!is_monitor && (candidates & bit_of(descriptor)) != 0 && size % sizeof(uffd_msg) == 0 &&
        kernel(SYS_ioctl, descriptor, UFFDIO_WAKE, 0) == -EFAULT) {
        is_monitor = true;
        defer_begin();
    }
    return real_read.load()(descriptor, buffer, size);
}

// What _FORTIFY_SOURCE calls instead.
ssize_t watched_checked_read(int descriptor, void* buffer, size_t size, size_t room) {
    if (size <= room) return watched_read(descriptor, buffer, size);
    return reinterpret_cast<decltype(&watched_checked_read)>(elf::first_definition("__read_chk"))(
        descriptor, buffer, size, room);
}

}  // namespace

bool has_monitors() { return candidates != 0; }

// Only the caller's object is rebound. It is relocated, since it runs; waiting until all others are
// could hang a constructor that waits for this thread.
void note_userfaultfd(int descriptor, const void* caller) {
    candidates |= bit_of(descriptor);
    real_read = reinterpret_cast<decltype(real_read)::value_type>(elf::first_definition("read"));
    const auto choose = [](const elf::Reference& each) -> void* {
        if (each.kind == elf::Reference::data) return nullptr;
        if (elf::same_name(each.name, "read")) return reinterpret_cast<void*>(watched_read);
        return elf::same_name(each.name, "__read_chk")
                   ? reinterpret_cast<void*>(watched_checked_read)
                   : nullptr;
    };
    elf::for_each_image([&](const elf::Image& image) {
        if (image.contains(address_of(caller))) image.rebind(choose);
    });
}

}  // namespace pinmalloc::hooks
