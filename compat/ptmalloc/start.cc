#include "compat/ptmalloc/deep_binding.h"
#include "compat/ptmalloc/glibc_blocks.h"
#include "compat/ptmalloc/hook_users.h"
#include "compat/ptmalloc/mallopt.h"
#include "elf/new_objects.h"
#include "runtime/compat.h"

namespace pinmalloc::ptmalloc {

void start() {
    read_environment();
    accept_glibc_blocks();
    static constinit elf::ObjectListener listener{[](const elf::Image& image) {
        look_for_hooks(image);
        finish_deep_binding(image);
    }};
    elf::listen(listener);
    call_initialize_hook();
}

}  // namespace pinmalloc::ptmalloc
