#include "malloc/core/caller.h"

#include <gnu/libc-version.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"
#include "dispatch/dispatcher.h"
#include "elf/image.h"

namespace pinmalloc::heap {
namespace {

// The parts of glibc share a private symbol version, and so do libibverbs and its providers,
// whatever their files are called. Those from before rdma-core have only their names to go by.
bool is_system_object(const elf::Object& object, const char* name) {
    return object.uses_version("GLIBC_PRIVATE") || object.uses_version("IBVERBS_PRIVATE") ||
           has_prefix(name, "libibverbs.so") || strstr(name, "-rdmav") != nullptr;
}

// The parts of UCX, libfabric and Open MPI that run under the locks of their caches. A program that
// has one linked in does not count, or none of its own frees would release.
bool is_part_of_stack(const elf::Object& object, const char* name) {
    static constexpr std::array symbols{"ucm_set_event_handler", "ucs_rcache_create",
                                        "ucp_mem_map",           "fi_version",
                                        "fi_prov_ini",           "opal_mem_hooks_release_hook"};
    return *name != '\0' &&
           (has_prefix(name, "libuct") || has_prefix(name, "mca_rcache_") ||
            std::ranges::any_of(symbols, [&](const char* each) { return object.defines(each); }));
}

// Asks `test(object, name of its file)` about the object that holds `address`, if one does.
bool lies_in(const void* address, auto test) {
    const auto ask = [&](const elf::Object& object, const char* path) {
        const char* slash = strrchr(path, '/');
        return test(object, slash != nullptr ? slash + 1 : path);
    };
    if (address == nullptr) return false;
    if (elf::FindObject* find = elf::lock_free_search()) {
        elf::FoundObject found;
        return find(address, &found) == 0 && ask(elf::Object(*found.map), found.map->l_name);
    }
    const std::optional<elf::Image> image = elf::image_at(address);
    return image && ask(image->object(), image->path());
}

}  // namespace

bool Caller::is_system_library() const { return lies_in(address, is_system_object); }

bool Caller::may_release() const {
    return heap_may_release() && !lies_in(address, [](const elf::Object& object, const char* name) {
               return is_system_object(object, name) || is_part_of_stack(object, name);
           });
}

bool callers_can_be_told_apart() { return Caller{gnu_get_libc_version()}.is_system_library(); }

}  // namespace pinmalloc::heap
