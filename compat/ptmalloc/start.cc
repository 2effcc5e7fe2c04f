#include "compat/ptmalloc/deep_binding.h"
#include "compat/ptmalloc/glibc_blocks.h"
#include "compat/ptmalloc/hook_users.h"
#include "compat/ptmalloc/mallopt.h"
#include "runtime/compat.h"

namespace pinmalloc::ptmalloc {
namespace {

constinit std::atomic<unsigned long long> objects_seen{0};  // 0 until the start.

// The loader appends new objects.
void look_at_new_objects() {
    unsigned long long left = 0;
    elf::for_each_image([&](const elf::Image& /*image*/) { ++left; });
    const unsigned long long loaded = elf::objects_ever_loaded();
    const unsigned long long unseen = loaded - objects_seen;
    elf::for_each_image([&](const elf::Image& image) {
        if (left-- > unseen) return;
        look_for_hooks(image);
        finish_deep_binding(image);
    });
    objects_seen = loaded;
}

}  // namespace

void catch_up() {
    if (objects_seen != 0 && elf::objects_ever_loaded() != objects_seen)
        elf::while_loader_rests(look_at_new_objects);
}

void start() {
    read_environment();
    accept_glibc_blocks();
    elf::for_each_image(look_for_hooks);
    objects_seen = elf::objects_ever_loaded();
    call_initialize_hook();
}

}  // namespace pinmalloc::ptmalloc
