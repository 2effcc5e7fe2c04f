#include "compat/verbs/handles.h"

#include <pthread.h>

#include <atomic>
#include <new>

#include "base/mutex.h"
#include "base/units.h"
#include "cache/core/pool.h"

namespace pinmalloc::verbs {
namespace {

// Handles lie in a few mappings of their own, so that an address alone tells one from a real
// region. Each mapping is twice the size of the last.
constexpr Bytes chunk_size(std::size_t index) { return 64_KiB << index; }
constinit std::array<std::atomic<Address>, 16> chunks{};

constinit Mutex mutex;
constinit std::size_t chunk_count = 0;
constinit Range unused;
constinit List<Handle> spare;

bool add_chunk() {
    if (chunk_count == chunks.size()) return false;
    const Bytes size = chunk_size(chunk_count);
    void* memory = cache::map_sparse(size);
    if (memory == nullptr) return false;
    chunks[chunk_count++] = address_of(memory);
    unused = Range::at(memory, size);
    return true;
}

// Another thread may have been half way through a change.
[[gnu::constructor]] void watch_forks() {
    pthread_atfork(nullptr, nullptr, [] {
        mutex.reset();
        unused = {};
        spare = {};
    });
}

}  // namespace

Handle* new_handle() {
    const Locked locked(mutex);
    if (Handle* handle = spare.pop_front()) return handle;
    if (unused.size() < sizeof(Handle) && !add_chunk()) return nullptr;
    unused.end -= sizeof(Handle);
    return new (pointer_to(unused.end)) Handle;
}

void delete_handle(Handle* handle) {
    handle->backing = {};
    const Locked locked(mutex);
    spare.push_front(handle);
}

Handle* handle_of(ibv_mr* mr) {
    for (std::size_t index = 0; index < chunks.size() && chunks[index] != 0; ++index) {
        if (Range::at(chunks[index], chunk_size(index)).contains(address_of(mr))) {
            return reinterpret_cast<Handle*>(mr);
        }
    }
    return nullptr;
}

}  // namespace pinmalloc::verbs
