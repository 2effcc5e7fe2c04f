// One event for each object that is loaded. Only libpinmalloc's copy of this hears of dlopen.
#pragma once

#include <atomic>

#include "elf/image.h"

namespace pinmalloc::elf {

struct ObjectListener {
    // For each object, once it is relocated; after an unload, perhaps for an old one again. The
    // loader's list is locked meanwhile, so it may look and rebind, but not call the loader.
    void (*on_object)(const Image& image);
    // After each batch of objects, with that list unlocked.
    void (*after_objects)() = nullptr;
    // Whether it must hear before the dlopen returns. Otherwise the next dlsym is soon enough.
    bool prompt = false;

    std::atomic<unsigned long long> objects_seen{0};
    ObjectListener* next = nullptr;
};

// For good, beginning with the objects that are loaded now. Call it from a constructor, or while
// the loader rests.
void listen(ObjectListener& listener);

bool any_listener_is_prompt();

enum class Listeners { all, prompt };

// Tells each of these of the objects that it has not heard of.
void announce_new_objects(Listeners whom = Listeners::all);

}  // namespace pinmalloc::elf
