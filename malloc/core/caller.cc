#include "malloc/core/caller.h"

#include <gnu/libc-version.h>

#include <array>
#include <cstring>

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

// The parts of glibc share a private symbol version, and so do libibverbs and its providers,
// whatever their files are called. Those from before rdma-core have only their names to go by.
bool is_system_object(const elf::Object& object, const char* path) {
    const char* slash = strrchr(path, '/');
    const char* name = slash != nullptr ? slash + 1 : path;
    return object.uses_version("GLIBC_PRIVATE") || object.uses_version("IBVERBS_PRIVATE") ||
           has_prefix(name, "libibverbs.so") || strstr(name, "-rdmav") != nullptr;
}

}  // namespace

bool Caller::is_system_library() const {
    if (address == nullptr) return false;
    if (FoundObject found; find_object != nullptr) {
        return find_object(address, &found) == 0 &&
               is_system_object(elf::Object(*found.map), found.map->l_name);
    }
    const std::optional<elf::Image> image = elf::image_at(address);
    return image && is_system_object(image->object(), image->path());
}

bool Caller::may_release() const { return heap_may_release() && !is_system_library(); }

bool callers_can_be_told_apart() { return Caller{gnu_get_libc_version()}.is_system_library(); }

}  // namespace pinmalloc::heap
