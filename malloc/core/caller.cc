#include "malloc/core/caller.h"

#include <gnu/libc-version.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "base/text.h"
#include "elf/image.h"
#include "report/dispatcher.h"

// Null before glibc 2.35. Declared here, so that a build for an older one finds it at run time.
struct FoundObject {
    std::uint64_t flags;
    void* begin;
    void* end;
    const link_map* map;
    std::array<std::uint64_t, 12> rest;
};
[[gnu::weak, gnu::visibility("default")]] int find_object(
    const void* address, FoundObject* found) __asm__("_dl_find_object");

namespace pinmalloc::heap {
namespace {

// The path of the loaded object that holds `address`; empty for the program and for generated code.
const char* object_at(const void* address) {
    if (FoundObject found; find_object != nullptr)
        return find_object(address, &found) == 0 ? found.map->l_name : "";
    const std::optional<elf::Image> image = elf::image_at(address);
    return image ? image->path() : "";
}

bool is_system_path(const char* path) {
    static constexpr std::array<std::string_view, 14> prefixes{
        "libc.so", "libc-2.", "libpthread", "libdl.so", "libdl-2.", "ld-linux", "ld-2.", "ld64.so",
        "ld.so", "libibverbs",
        // Providers of libibverbs that are also libraries of their own.
        "libmlx", "libefa", "libmana.", "libhns."};
    const char* slash = strrchr(path, '/');
    const char* name = slash != nullptr ? slash + 1 : path;
    return strstr(name, "-rdmav") != nullptr ||  // Any other provider.
           std::ranges::any_of(
               prefixes, [name](std::string_view prefix) { return has_prefix(name, prefix); });
}

}  // namespace

bool Caller::is_system_library() const {
    return address != nullptr && is_system_path(object_at(address));
}

bool Caller::may_release() const { return heap_may_release() && !is_system_library(); }

bool callers_can_be_told_apart() { return Caller{gnu_get_libc_version()}.is_system_library(); }

}  // namespace pinmalloc::heap
