/* A queue of released ranges, for a program that cannot have a handler.
 *
 * A handler runs on whichever thread releases. One that is written in Python, or in any language
 * with a global lock, must wait for that lock, and its holder may be waiting for this very thread.
 * A queue runs none of the program's code: the program drains it before each use of its cache.
 *
 * It hears of a release too late to deregister first, so it is not for libibverbs after
 * ibv_fork_init(). docs/handlers.md has an example. */
#ifndef PINMALLOC_QUEUE_H
#define PINMALLOC_QUEUE_H

#include <pinmalloc/pinmalloc.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pinmalloc_queue pinmalloc_queue;

typedef struct pinmalloc_range {
    void* address;
    size_t length;
} pinmalloc_range;

/* Subscribes a queue that holds up to 256 ranges. Returns NULL with errno set: ENOMEM, or as
 * pinmalloc_subscribe() sets it. */
pinmalloc_queue* pinmalloc_queue_create(void);

/* Stores each range that has been released since the last drain, or is being released now, and
 * returns how many there are. Drop every registration that overlaps one.
 *
 * If they did not fit into the queue or into `room`, it stores a single range instead, with a NULL
 * address and a length of SIZE_MAX, which overlaps everything. So one call is always enough.
 * `room` must not be 0. Never waits. Drain, drop and look up under one lock of your own. */
size_t pinmalloc_queue_drain(pinmalloc_queue* queue, pinmalloc_range* ranges, size_t room);

/* NULL is allowed. */
void pinmalloc_queue_destroy(pinmalloc_queue* queue);

#ifdef __cplusplus
}
#endif

#endif
