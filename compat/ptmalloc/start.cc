#include "compat/ptmalloc/hook_users.h"
#include "compat/ptmalloc/mallopt.h"
#include "elf/new_objects.h"
#include "runtime/compat.h"

namespace pinmalloc::ptmalloc {

void start() {
    read_environment();
    static constinit elf::ObjectListener listener{look_for_hooks};
    elf::listen(listener);
    call_initialize_hook();
}

}  // namespace pinmalloc::ptmalloc
