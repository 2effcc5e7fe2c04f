#include "compat/ptmalloc/deep_binding.h"

#include <atomic>

#include "base/message.h"
#include "elf/search_order.h"
#include "runtime/memory_manager.h"

namespace pinmalloc::ptmalloc {
namespace {

// Those that take a block or tune the heap are ours even for a plug-in's constructors.
constexpr std::array early_functions{"free", "realloc", "malloc_usable_size", "mallopt",
                                     "malloc_trim"};
constexpr std::array making_functions{"malloc",         "calloc", "aligned_alloc", "memalign",
                                      "posix_memalign", "valloc", "pvalloc"};

constinit std::atomic<bool> prepared{false};

// Changes the value of a symbol in libc's table. The __libc_* names keep theirs.
bool point_symbol_at_ours(const elf::Image& libc, const char* name) {
    const elf::Object::Symbol* symbol = libc.object().symbol(name);
    const Address base = address_of(libc.object().definition(name)) - symbol->st_value;
    const Address ours = address_of(elf::own_object().definition(name));
    return libc.store(address_of(&symbol->st_value), ours - base);
}

// Otherwise the plug-in may have brought an allocator of its own.
bool only_we_and_libc_define(const char* name) {
    int definitions = 0;
    elf::for_each_image(
        [&](const elf::Image& image) { definitions += image.object().defines(name); });
    return definitions == 2;
}

}  // namespace

void prepare_deep_binding() {
    if (prepared || memory_manager::start().role != memory_manager::Role::in_charge) return;
    const std::optional<elf::Image> libc = elf::image_at(elf::libc_object().definition("malloc"));
    bool done = true;
    elf::while_loader_rests([&] {
        for (const char* name : early_functions) done &= libc && point_symbol_at_ours(*libc, name);
    });
    if (!prepared.exchange(true) && !done) {
        warn(
            "libc's symbols cannot be changed, so the constructors of an RTLD_DEEPBIND plug-in "
            "must free only their own blocks");
    }
}

void finish_deep_binding(const elf::Image& image) {
    if (!prepared) return;
    const elf::Object libc = elf::libc_object();
    // If this fails too, a warning has been given.
    image.rebind([&](const elf::Reference& reference) -> void* {
        const char* name = reference.name;
        if (!elf::is_among(making_functions, name) && !elf::is_among(early_functions, name))
            return nullptr;
        const bool to_glibc = image.is_unbound(reference)
                                  ? only_we_and_libc_define(name)
                                  : reference.target() == libc.definition(name);
        return to_glibc ? elf::own_object().definition(name) : nullptr;
    });
}

}  // namespace pinmalloc::ptmalloc
