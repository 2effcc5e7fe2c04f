// The one word that a hooked call tests before it does any work of its own.
#pragma once

#include <atomic>

namespace pinmalloc {

enum class Watcher : unsigned { handlers = 1, quiescer = 2, dmtcp = 4, checkpoint = 8 };

inline constinit std::atomic<unsigned> watchers{0};

// While this is false, a release needs no Report.
inline bool anyone_watches() { return watchers.load(std::memory_order_acquire) != 0; }

inline bool is_watching(Watcher watcher) {
    return (watchers & static_cast<unsigned>(watcher)) != 0;
}

inline void set_watching(Watcher watcher, bool watching) {
    const auto bit = static_cast<unsigned>(watcher);
    if (watching) {
        watchers |= bit;
    } else {
        watchers &= ~bit;
    }
}

}  // namespace pinmalloc
