#include "malloc/core/caller.h"

#include <gnu/libc-version.h>

#include <cstring>

#include "base/text.h"
#include "dispatch/dispatcher.h"
#include "elf/image.h"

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
    if (elf::FindObject* find = elf::lock_free_search()) {
        elf::FoundObject found;
        return find(address, &found) == 0 &&
               is_system_object(elf::Object(*found.map), found.map->l_name);
    }
    const std::optional<elf::Image> image = elf::image_at(address);
    return image && is_system_object(image->object(), image->path());
}

bool Caller::may_release() const { return heap_may_release() && !is_system_library(); }

bool callers_can_be_told_apart() { return Caller{gnu_get_libc_version()}.is_system_library(); }

}  // namespace pinmalloc::heap
