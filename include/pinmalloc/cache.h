/* A cache of registrations: pinned ranges, each with its device's key. docs/cache.md is its manual.
 *
 * Any thread may call these functions, but no signal handler. One that fails returns -1 or NULL,
 * sets errno, and leaves the cause for pinmalloc_last_error(). */
#ifndef PINMALLOC_CACHE_H
#define PINMALLOC_CACHE_H

#include <pinmalloc/pinmalloc.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct fid_domain;
struct fid_mr;
struct ibv_mr;
struct ibv_pd;
struct io_uring;

typedef struct pinmalloc_cache pinmalloc_cache;

/* The values are those of IBV_ACCESS_*. A device may always read. Any other bit goes to the back
 * end as it is, and a cached registration must match it exactly. */
enum pinmalloc_access {
    PINMALLOC_ACCESS_LOCAL_WRITE = 1 << 0,
    PINMALLOC_ACCESS_REMOTE_WRITE = 1 << 1,
    PINMALLOC_ACCESS_REMOTE_READ = 1 << 2,
    PINMALLOC_ACCESS_REMOTE_ATOMIC = 1 << 3,
    PINMALLOC_ACCESS_MW_BIND = 1 << 4,

    /* Not a right: asks for a new registration of exactly these bytes, which nobody else is given,
     * and whose key dies when it is put back. */
    PINMALLOC_ACCESS_PRIVATE = 1 << 30
};

/* Not a right either. A registration is kept only on memory whose every release pinmalloc sees.
 * With this bit it is kept on any: the caller promises that the range's pages go in no other way,
 * or reports that first, with lam_handle_free or pinmalloc_cache_flush. */
#define PINMALLOC_ACCESS_VOUCHED 0x80000000u

/* What the device knows a registration by. */
typedef union pinmalloc_key {
    struct ibv_mr* mr;     /* libibverbs */
    struct fid_mr* fabric; /* libfabric */
    int index;             /* io_uring: the buf_index of a fixed read or write */
    void* pointer;         /* your own back end */
} pinmalloc_key;

/* One hold on a registration. It is a plain value: copy it, and put one copy back, once. */
typedef struct pinmalloc_registration {
    pinmalloc_key key;
    void* address; /* The registered range, which contains the one that was asked for. */
    size_t length;
    void* private_lease;
    size_t private_serial;
} pinmalloc_registration;

/* In-use registrations count too. Zero asks for the default. */
typedef struct pinmalloc_cache_limits {
    size_t max_bytes; /* default: a budget from RLIMIT_MEMLOCK, which such caches share */
    size_t max_count; /* default: as many as the device has room for */
} pinmalloc_cache_limits;

enum pinmalloc_backend_flag {
    /* deregister_range is async-signal-safe, so it may run inside another allocator's lock. */
    PINMALLOC_BACKEND_SIGNAL_SAFE = 1 << 0,
    /* deregister_range never runs inside a release, but in a later call on a cache. For a driver
     * that frees or unmaps under a lock that deregistering takes. */
    PINMALLOC_BACKEND_DEFERRED = 1 << 1,
    /* register_range refuses a range that overlaps a registered one, as cudaHostRegister does.
     * Returning EEXIST for such a range has the same effect from then on. */
    PINMALLOC_BACKEND_NO_OVERLAPS = 1 << 2
};

/* Both functions return 0 or an errno value. They run with no lock of the cache held, perhaps on
 * several threads at once, and may allocate, free and unmap. */
typedef struct pinmalloc_backend {
    /* After ENOMEM, ENOSPC or EAGAIN the cache evicts, and tries again. */
    int (*register_range)(void* context, void* address, size_t length, unsigned access,
                          pinmalloc_key* key);
    /* Runs on whichever thread releases the pages or needs the room, so the rules for a handler
     * apply. After a failure it is tried again later. */
    int (*deregister_range)(void* context, void* address, size_t length, pinmalloc_key key);
    void* context;
    size_t max_length; /* of one registration; 0 for any */
    unsigned flags;
} pinmalloc_backend;

/* `limits` may be NULL. Where releases cannot be seen, these succeed, but the cache keeps nothing,
 * and says so on standard error and in PINMALLOC_CACHE_CACHING. */
pinmalloc_cache* pinmalloc_cache_create(const pinmalloc_backend* backend,
                                        const pinmalloc_cache_limits* limits);
pinmalloc_cache* pinmalloc_cache_create_verbs(struct ibv_pd* pd,
                                              const pinmalloc_cache_limits* limits);
pinmalloc_cache* pinmalloc_cache_create_fabric(struct fid_domain* domain,
                                               const pinmalloc_cache_limits* limits);
/* The cache owns the ring's table of fixed buffers until it is destroyed. */
pinmalloc_cache* pinmalloc_cache_create_uring(struct io_uring* ring,
                                              const pinmalloc_cache_limits* limits);

/* Deregisters everything. Fails with EBUSY, and leaves the cache usable, while a registration is in
 * use or the device refuses to let one go. NULL is allowed. */
int pinmalloc_cache_destroy(pinmalloc_cache* cache);

/* Finds or makes a registration. It stays valid until it is put back, even if its pages are
 * released. errno: EINVAL, EFAULT (not mapped), E2BIG (longer than the device takes), ENOBUFS (what
 * is in use fills the cache's limits), ENOMEM (or RLIMIT_MEMLOCK), or the back end's own. */
int pinmalloc_cache_acquire(pinmalloc_cache* cache, const void* address, size_t length,
                            unsigned access, pinmalloc_registration* registration);

/* Ends a hold, from any thread. Fails with EINVAL if it has ended already. */
int pinmalloc_cache_put(const pinmalloc_registration* registration);

/* Drops every idle registration now, and the others as they are put back. NULL means all caches. */
void pinmalloc_cache_flush(pinmalloc_cache* cache);

enum pinmalloc_cache_counter_id {
    PINMALLOC_CACHE_CACHING = 0,       /* 1, or 0 if releases cannot be seen */
    PINMALLOC_CACHE_REGISTRATIONS = 1, /* that the device holds now */
    PINMALLOC_CACHE_PINNED_BYTES = 2,  /* in those, as whole pages; overlaps count twice */
    PINMALLOC_CACHE_HITS = 3,
    PINMALLOC_CACHE_MISSES = 4,
    PINMALLOC_CACHE_EVICTIONS = 5,    /* registrations dropped to make room */
    PINMALLOC_CACHE_INVALIDATIONS = 6 /* registrations that lost pages to a release */
};

/* A counter's value; 0 for one that this version does not keep. */
size_t pinmalloc_cache_counter(pinmalloc_cache* cache, enum pinmalloc_cache_counter_id id);

#ifdef __cplusplus
}
#endif

#endif
