#include "hooks/interpose/withdraw.h"

#include <cstring>

#include "elf/image.h"
#include "elf/search_order.h"

namespace pinmalloc::hooks {

// A slot or symbol that cannot be written still leads to us, and we pass its calls on.
void withdraw() {
    const std::optional<elf::Image> self = elf::image_at(reinterpret_cast<void*>(withdraw));
    // What was linked with the archive has functions of its own among ours.
    if (!self || strstr(self->path(), "libpinmalloc.so") == nullptr) return;
    const elf::Object ours = self->object();
    const auto successor = [&](const char* name) -> const void* {
        const elf::Object::Symbol* symbol = ours.symbol(name);
        const bool function = symbol != nullptr && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
        return function ? elf::next_definition(name) : nullptr;
    };

    elf::for_each_image([&](const elf::Image& image) {
        (void)image.rebind([&](const elf::Reference& each) {
            return each.target() == ours.definition(each.name) ? successor(each.name) : nullptr;
        });
    });
    // The loader passes over a symbol without a value.
    ours.for_each_definition([&](const char* name, const elf::Object::Symbol& symbol) {
        if (successor(name) != nullptr) (void)self->store(address_of(&symbol.st_value), 0);
    });
}

}  // namespace pinmalloc::hooks
