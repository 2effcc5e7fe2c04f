#include "hooks/interpose/one_allocator.h"

#include <pinmalloc/pinmalloc.h>

#include <atomic>

#include "base/message.h"
#include "base/settings.h"
#include "elf/image.h"
#include "elf/search_order.h"
#include "hooks/patch/patcher.h"

namespace pinmalloc::hooks {
namespace {

// clang-format off
constexpr std::array allocator_functions{
    "malloc", "calloc", "realloc", "reallocarray",
    "aligned_alloc", "memalign", "posix_memalign", "pvalloc", "valloc",
    "free", "cfree", "free_aligned_sized", "free_sized",
    "mallinfo", "mallinfo2", "malloc_info", "malloc_stats", "malloc_trim", "malloc_usable_size",
    "mallopt",
    "__libc_calloc", "__libc_free", "__libc_mallinfo", "__libc_malloc", "__libc_mallopt",
    "__libc_memalign", "__libc_pvalloc", "__libc_realloc", "__libc_valloc"};
// clang-format on

// In every version. Returns false if one could not be written.
bool point_symbols_at_ours(const elf::Image& libc) {
    const elf::Object ours = elf::own_object();
    bool complete = true;
    for (const char* name : allocator_functions) {
        const void* const function = ours.definition(name);
        if (function == nullptr) continue;
        libc.object().for_each_version(name, [&](const elf::Object::Symbol& symbol) {
            complete &= libc.point_symbol_at(symbol, function);
        });
    }
    return complete;
}

}  // namespace

bool is_allocator_function(const char* name) { return elf::is_among(allocator_functions, name); }

void replace_libc_allocator() {
    static constinit std::atomic<bool> done{false};
    // PINMALLOC_DISABLE needs glibc's functions, and cannot be read until libc has started.
    if (done || trusted_environment() == nullptr || !elf::interposes("malloc")) return;
    if (settings().disable) return;
    const KeepErrno keep_errno;
    const elf::Object libc = elf::libc_object();
    bool complete = true;
    elf::for_each_image([&](const elf::Image& image) {
        if (done || image.object() != libc) return;
        complete = point_symbols_at_ours(image);
        done = true;
    });
    if (complete) return;
    warn(
        "libc's symbols cannot be changed, so a handle of libc and RTLD_DEEPBIND lead to glibc's "
        "malloc; its blocks and pinmalloc's must not be mixed");
    note_bypass(PINMALLOC_SEES_HEAP | PINMALLOC_SEES_MAPPINGS);
}

void replace_libc_allocator_unless_routed() {
    static constexpr std::array routed{"dlopen", "dlmopen", "dlsym", "dlvsym"};
    if (!std::ranges::all_of(routed, elf::is_first_definition)) replace_libc_allocator();
}

}  // namespace pinmalloc::hooks
