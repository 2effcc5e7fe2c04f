#include "compat/verbs/handles.h"

#include <pthread.h>

#include "base/mutex.h"
#include "base/pool.h"
#include "runtime/private_table.h"

namespace pinmalloc::verbs {
namespace {

constinit Mutex mutex;
// Handles lie in mappings of their own, so that an address alone tells one from a real region.
constinit Pool<Handle> pool;

constinit Participant participant{.after_fork_in_child = [] {
    mutex.reset();
    pool.forget_spares();
}};

}  // namespace

Handle* new_handle() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { libpinmalloc.join(participant); });
    const Locked locked(mutex);
    return pool.take();
}

void delete_handle(Handle* handle) {
    handle->backing = {};
    const Locked locked(mutex);
    pool.give_back(handle);
}

Handle* handle_of(ibv_mr* mr) { return pool.holds(mr) ? reinterpret_cast<Handle*>(mr) : nullptr; }

}  // namespace pinmalloc::verbs
