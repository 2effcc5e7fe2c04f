#include "compat/ptmalloc/hook_users.h"

#include <pinmalloc/ptmalloc.h>

#include "compat/ptmalloc/hook_variables.h"
#include "elf/search_order.h"
#include "runtime/memory_manager.h"

[[gnu::weak, gnu::visibility("default")]] extern void (*__malloc_initialize_hook)();

namespace pinmalloc::ptmalloc {
namespace {

using InitializeHook = void();

constexpr std::array variables{"__malloc_hook", "__realloc_hook", "__memalign_hook", "__free_hook"};

// glibc, LAM's library and we ourselves refer to the hooks only in order to call them.
bool is_allocator(const elf::Object& object) { return object.defines("malloc"); }

// Then the linker has taken the variables because the program refers to them. A fully static
// program first allocates before its segments are known.
bool holds_the_archive(const elf::Image& image) {
    const auto layer = reinterpret_cast<Address>(add_hook_layer);
    return elf::fully_static() || (*image.path() == '\0' && image.contains(layer));
}

// A library's definition used to win over glibc's. It loses to ours if we are preloaded.
InitializeHook* find_initialize_hook() {
    InitializeHook* hook =
        &__malloc_initialize_hook != nullptr ? __malloc_initialize_hook : nullptr;
    elf::for_each_image([&](const elf::Image& image) {
        void* variable = image.object().definition("__malloc_initialize_hook");
        if (hook == nullptr && variable != nullptr) hook = *static_cast<InitializeHook**>(variable);
    });
    return hook;
}

}  // namespace

void look_for_hooks(const elf::Image& image) {
    if (add_hook_layer == nullptr) return;
    const elf::Object object = image.object();
    if (holds_the_archive(image) || (!is_allocator(object) && object.takes_address_of(variables)))
        add_hook_layer();
}

void call_initialize_hook() {
    InitializeHook* hook = find_initialize_hook();
    if (hook != nullptr && memory_manager::start().role == memory_manager::Role::in_charge) hook();
}

}  // namespace pinmalloc::ptmalloc
