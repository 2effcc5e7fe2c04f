#include "elf/search_order.h"

#include <atomic>

// Weak, so that the library needs libc alone, and a static program links.
#pragma weak _r_debug
#pragma weak _DYNAMIC

// Hidden, so only libc.a can supply it.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] int __munmap(void*, size_t);

namespace pinmalloc::elf {
namespace {

// In the order of loading, which for these objects is the order of search.
template <typename Wanted>
const link_map* find_object(Wanted wanted) {
    const link_map* map = fully_static() ? nullptr : _r_debug.r_map;
    while (map != nullptr && !wanted(*map)) map = map->l_next;
    return map;
}

bool is_ours(const link_map& map) { return map.l_ld == _DYNAMIC; }

bool is_libc(const link_map& map) {
    static constinit std::atomic<const link_map*> libc{nullptr};
    // By a name that no tool has a reason to wrap or to fake.
    const auto has_name = [](const link_map& each) {
        return Object(each).defines("_IO_list_resetlock");
    };
    if (libc == nullptr) libc = find_object(has_name);
    return libc == &map;
}

Object object_of(const link_map* map) { return map != nullptr ? Object(*map) : Object(0, nullptr); }

}  // namespace

bool fully_static() { return __munmap != nullptr; }

Object own_object() { return object_of(find_object(is_ours)); }

Object libc_object() { return object_of(find_object(is_libc)); }

void* first_definition(const char* name) {
    const auto defines = [&](const link_map& map) { return Object(map).defines(name); };
    return object_of(find_object(defines)).definition(name);
}

bool is_first_definition(const char* name) {
    return first_definition(name) == own_object().definition(name);
}

void* next_definition(const char* name) {
    bool behind_us = false;
    const auto is_next = [&](const link_map& map) {
        behind_us = behind_us || is_ours(map) || is_libc(map);
        return behind_us && !is_ours(map) && Object(map).defines(name);
    };
    return object_of(find_object(is_next)).definition(name);
}

bool interposes(const char* name) {
    const link_map* first =
        find_object([](const link_map& map) { return is_ours(map) || is_libc(map); });
    return first != nullptr && is_ours(*first) && Object(*first).defines(name);
}

bool comes_before_us(const Object& object) {
    const link_map* first =
        find_object([&](const link_map& map) { return is_ours(map) || Object(map) == object; });
    return first != nullptr && !is_ours(*first);
}

}  // namespace pinmalloc::elf
