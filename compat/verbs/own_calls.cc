// Keeps libibverbs' call to itself away from the shim.
//
// Its ibv_reg_mr and ibv_reg_mr_iova jump to ibv_reg_mr_iova2 through its relocation table. A
// program that takes them from its own dlopen handle would so get one of our handles, and later
// give that to the real ibv_dereg_mr. A jump leaves no return address to tell such a caller by.
#include <dlfcn.h>

#include <optional>

#include "base/message.h"
#include "elf/image.h"

namespace pinmalloc::verbs {
namespace {

[[gnu::constructor]] void bind_libibverbs_to_itself() {
    constexpr const char* symbol = "ibv_reg_mr_iova2";
    const void* own = dlvsym(RTLD_NEXT, symbol, "IBVERBS_1.8");
    const std::optional<elf::Image> library = elf::image_at(own);
    const auto choose = [&](const elf::Reference& each) {
        return elf::same_name(each.name, symbol) ? own : nullptr;
    };
    if (library && !library->rebind(choose))
        warn("cannot rebind %s: do not take ibv_reg_mr from a dlopen handle", library->path());
}

}  // namespace
}  // namespace pinmalloc::verbs
