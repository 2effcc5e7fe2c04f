// Keeps libibverbs' calls to itself away from the shim.
//
// Its functions that register lead to one another through its relocation table. A program that
// takes one from its own dlopen handle would so get one of our handles, and later give that to the
// real ibv_dereg_mr; and the cache's own call could come back to it. A jump leaves no return
// address to tell such a caller by.
#include <array>

#include "base/message.h"
#include "runtime/private_table.h"

namespace pinmalloc::verbs {
namespace {

void bind_to_itself(const elf::Image& image) {
    static constexpr std::array callees{"ibv_reg_mr_iova2", "ibv_reg_mr_ex"};
    const elf::Object object = image.object();
    if (!object.defines("ibv_dontfork_range")) return;  // A name that no wrapper has.
    const auto choose = [&](const elf::Reference& each) {
        return elf::is_among(callees, each.name) ? object.definition(each.name) : nullptr;
    };
    if (!image.rebind(choose))
        warn("cannot rebind %s: do not take ibv_reg_mr from a dlopen handle", image.path());
}

// libibverbs may come later, with a plug-in.
[[gnu::constructor]] void bind_libibverbs_to_itself() {
    static constinit elf::ObjectListener listener{.on_object = bind_to_itself, .prompt = true};
    libpinmalloc.listen_for_objects(listener);
}

}  // namespace
}  // namespace pinmalloc::verbs
