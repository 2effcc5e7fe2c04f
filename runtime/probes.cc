#include "runtime/probes.h"

#include <cstdlib>
#include <cstring>

#include "base/readable.h"
#include "elf/image.h"
#include "elf/search_order.h"
#include "hooks/calls/entry.h"
#include "hooks/patch/machine.h"

namespace pinmalloc::runtime {
namespace {

using namespace hooks;

// Whether a call of `name` reaches handle(). The arguments are ones that the kernel
// refuses.
template <typename... Arguments>
bool arrives(const char* name, Arguments... arguments) {
    void* const function = elf::first_definition(name);
    if (function == nullptr || function == elf::own_object().definition(name)) return true;
    const unsigned before = calls_handled();
    reinterpret_cast<long (*)(Arguments...)>(function)(arguments...);
    return calls_handled() != before;
}

bool a_checker_serves_malloc() {
    bool found = false;
    elf::for_each_image([&](const elf::Image& image) {
        const elf::Object object = image.object();
        found = found || strstr(image.path(), "/vgpreload_") != nullptr ||
                (object.defines("malloc") && object.defines("__sanitizer_get_allocated_size"));
    });
    return found;
}

bool makes_own_system_calls(const elf::Image& image) {
    bool found = false;
    image.for_each_segment(PF_X, [&](Range code) {
        for (const long number : {SYS_munmap, SYS_madvise, SYS_mremap}) {
            found = found || machine::find_site(code, number).has_value();
        }
    });
    return found;
}

// Large enough for most allocators to release at once, and to leave glibc's thresholds alone.
bool large_block_goes_unseen() {
    constexpr Bytes size = 64_MiB;
    void* (*volatile const allocate)(size_t) = malloc;
    void (*volatile const deallocate)(void*) = free;
    void* block = allocate(size);
    if (block == nullptr) return false;
    const Address page = align_down(address_of(block) + size / 2, page_size());
    *pointer_to<volatile char>(page) = 1;
    const unsigned before = calls_handled();
    deallocate(block);
    return calls_handled() == before && !holds_data(page);
}

}  // namespace

Failure probe_mappings() {
    constexpr long odd = 1;
    if (arrives("munmap", odd, 0L) && arrives("madvise", odd, 0L, MADV_DONTNEED) &&
        arrives("mmap", odd, 0L, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L) &&
        arrives("mremap", odd, 0L, 0L, 0) && arrives("shmdt", odd)) {
        return {};
    }
    return {ENOTSUP,
            "another library replaces munmap or its kin, and goes straight to the kernel; link or "
            "preload pinmalloc ahead of it"};
}

Failure probe_foreign_allocator() {
    if (a_checker_serves_malloc()) {
        return {ENOTSUP,
                "a sanitizer or Valgrind serves malloc, and releases memory with system calls of "
                "its own, which cannot be seen"};
    }
    void* const function = elf::first_definition("malloc");
    if (function == elf::libc_object().definition("malloc")) return {};
    const std::optional<elf::Image> allocator = elf::image_at(function);
    // Ours comes first where UCX has since put its own allocator into every relocation.
    const bool foreign = allocator && function != elf::own_object().definition("malloc");
    if ((foreign && makes_own_system_calls(*allocator)) || large_block_goes_unseen()) {
        return {ENOTSUP,
                "another allocator serves malloc, and releases memory with system calls of its "
                "own, which cannot be seen; link or preload pinmalloc ahead of it"};
    }
    return {};
}

}  // namespace pinmalloc::runtime
