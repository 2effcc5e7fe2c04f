#include "hooks/patch/functions.h"

#include "elf/image.h"
#include "elf/search_order.h"
#include "hooks/patch/machine.h"

namespace pinmalloc::hooks {
namespace {

// libc opens files in several ways, which differ between its versions; coverage() probes them.
constexpr auto libc_functions = std::to_array<PatchedFunction>({
    {"syscall", machine::any_number, true, {}},
    {"munmap", SYS_munmap, true, {}},
    {"mmap", SYS_mmap, true, {}},
    {"mremap", SYS_mremap, true, {}},
    {"madvise", SYS_madvise, true, {}},
    {"brk", SYS_brk, true, {}},
    {"shmat", SYS_shmat, true, {}},
    {"shmdt", SYS_shmdt, true, {}},
    {"truncate", SYS_truncate, true, {}},
    {"ftruncate", SYS_ftruncate, true, {}},
    {"mprotect", SYS_mprotect, true, {}},
    {"posix_madvise", SYS_madvise, false, {}},
    {"process_madvise", sys_process_madvise, false, {}},
    {"remap_file_pages", SYS_remap_file_pages, false, {}},
    {"fallocate", SYS_fallocate, false, {}},
    {"open", SYS_openat, false, {}},
    {"__open64_nocancel", SYS_openat, false, {}},
    {"openat", SYS_openat, false, {}},
    {"creat", SYS_openat, false, {}},
    {"creat", sys_creat, false, {}},
});

}  // namespace

void PatchedFunctions::add(const PatchedFunction& function) {
    if (count_ < functions_.size()) functions_[count_++] = function;
}

PatchedFunctions::PatchedFunctions() {
    if (elf::fully_static()) {
        add({"a fully static libc", SYS_munmap, true, {}});
        return;
    }
    const elf::Object libc = elf::libc_object();
    for (PatchedFunction function : libc_functions) {
        if (function.number < machine::any_number) continue;  // Not a call of this machine.
        function.code = libc.extent(function.name);
        libc_hull_ = libc_hull_.hull(function.code);
        add(function);
    }
    elf::for_each_image([&](const elf::Image& image) {
        const elf::Object object = image.object();
        if (image.range().contains(address_of(&libc_functions))) own_image_ = image.range();
        // The loader has its own copy of munmap, under no name.
        if (object.defines("_rtld_global")) {
            image.for_each_code_segment([&](Range code) {
                add({"the loader's munmap", SYS_munmap, true, code});
            });
        }
        // The one hook of UCX that does not end in syscall().
        if (const Range code = object.extent("ucm_brk_syscall"); !code.empty()) {
            add({"UCX's brk", SYS_brk, false, code});
        }
    });
}

}  // namespace pinmalloc::hooks
