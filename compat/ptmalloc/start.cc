#include "malloc/core/start.h"

#include "compat/ptmalloc/deep_binding.h"
#include "compat/ptmalloc/glibc_blocks.h"
#include "compat/ptmalloc/hook_users.h"
#include "compat/ptmalloc/mallopt.h"
#include "hooks/interpose/load_listener.h"

namespace pinmalloc::ptmalloc {
namespace {

constinit std::atomic<unsigned long long> objects_seen{0};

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

void catch_up() {
    if (elf::objects_ever_loaded() != objects_seen) elf::while_loader_rests(look_at_new_objects);
}

constexpr hooks::LoadListener listener{prepare_deep_binding, catch_up};

}  // namespace
}  // namespace pinmalloc::ptmalloc

void pinmalloc::heap::start_ptmalloc() {
    using namespace ptmalloc;
    read_environment();
    accept_glibc_blocks();
    objects_seen = elf::objects_ever_loaded();
    elf::for_each_image(look_for_hooks);
    hooks::load_listener = &listener;
    call_initialize_hook();
}
