// <pinmalloc/queue.h>
#include <pinmalloc/queue.h>

#include <cstdlib>
#include <new>

#include "base/attributes.h"
#include "base/guards.h"
#include "dispatch/last_error.h"
#include "dispatch/release_queue.h"

using namespace pinmalloc;

struct pinmalloc_queue : ReleaseQueue {};

namespace {

void before(void* address, size_t length, void* queue) {
    static_cast<pinmalloc_queue*>(queue)->begin(Range::at(address, length));
}

void after(void* address, size_t length, void* queue) {
    static_cast<pinmalloc_queue*>(queue)->end(Range::at(address, length));
}

}  // namespace

PINMALLOC_EXPORT pinmalloc_queue* pinmalloc_queue_create() {
    void* memory = malloc(sizeof(pinmalloc_queue));
    if (memory == nullptr) {
        to_status({ENOMEM, "there is no memory for a queue"});
        return nullptr;
    }
    auto* queue = new (memory) pinmalloc_queue;
    if (pinmalloc_subscribe(before, after, queue) == 0) return queue;
    const KeepErrno keep_errno;
    free(queue);
    return nullptr;
}

PINMALLOC_EXPORT size_t pinmalloc_queue_drain(pinmalloc_queue* queue, pinmalloc_range* ranges,
                                              size_t room) {
    if (room == 0) return 0;
    size_t count = 0;
    const bool complete = queue->drain([&](Range range) {
        if (count < room) ranges[count] = {range.pointer(), range.size()};
        ++count;
    });
    if (complete && count <= room) return count;
    ranges[0] = {nullptr, SIZE_MAX};
    return 1;
}

PINMALLOC_EXPORT void pinmalloc_queue_destroy(pinmalloc_queue* queue) {
    if (queue != nullptr && pinmalloc_unsubscribe(before, queue) == 0) free(queue);
}
