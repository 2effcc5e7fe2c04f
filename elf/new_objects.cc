#include "elf/new_objects.h"

#include <utility>

#include "base/attributes.h"

namespace pinmalloc::elf {
namespace {

constinit std::atomic<ObjectListener*> listeners{nullptr};
constinit std::atomic<bool> any_is_prompt{false};
// A tool's wrapper of a function that we call meanwhile may call dlsym, which leads back here.
PINMALLOC_THREAD_LOCAL bool announcing = false;

// The loader appends new objects, so the unseen ones are among the last.
void tell(ObjectListener& listener) {
    const unsigned long long loaded = objects_ever_loaded();
    unsigned long long left = 0;
    for_each_image([&](const Image& /*image*/) { ++left; });
    for_each_image([&](const Image& image) {
        if (left-- <= loaded - listener.objects_seen) listener.on_object(image);
    });
    listener.objects_seen = loaded;
}

}  // namespace

void listen(ObjectListener& listener) {
    tell(listener);
    for (listener.next = listeners; !listeners.compare_exchange_weak(listener.next, &listener);) {
    }
    if (listener.prompt) any_is_prompt = true;
    if (listener.after_objects != nullptr) listener.after_objects();
}

bool any_listener_is_prompt() { return any_is_prompt; }

void announce_new_objects(Listeners whom) {
    const unsigned long long loaded = listeners != nullptr ? objects_ever_loaded() : 0;
    for (ObjectListener* each = listeners; each != nullptr; each = each->next) {
        if (whom == Listeners::prompt && !each->prompt) continue;
        if (each->objects_seen >= loaded || std::exchange(announcing, true)) continue;
        while_loader_rests([&] { tell(*each); });
        announcing = false;
        if (each->after_objects != nullptr) each->after_objects();
    }
}

}  // namespace pinmalloc::elf
