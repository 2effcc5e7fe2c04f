#include "compat/verbs/domains.h"

#include <pthread.h>

#include <atomic>

#include "base/mutex.h"
#include "base/pool.h"
#include "base/units.h"
#include "compat/verbs/original.h"
#include "runtime/private_table.h"

namespace pinmalloc::verbs {
namespace {

// Domains are reused within their bucket and never unlinked, so finding one takes no lock. The key
// is set last. It is cleared only when the program ends the protection domain, and so has no other
// thread that looks for it.
struct Domain {
    std::atomic<Address> key{0};
    ibv_pd* pd = nullptr;
    ibv_context* context = nullptr;
    pinmalloc_cache* cache = nullptr;
    Domain* next = nullptr;
};

// For changes. Nothing is called under it.
constinit Mutex mutex;
constinit Arena arena;
constinit std::array<std::atomic<Domain*>, 509> buckets{};

// The three rights fit into the bits that a pointer's alignment leaves free.
Address key_of(const ibv_pd* pd, unsigned access) {
    static_assert(remote_rights >> 1 < alignof(ibv_pd));
    return address_of(pd) | (access & remote_rights) >> 1;
}

Domain* find(Domain* first, Address key) {
    while (first != nullptr && first->key != key) first = first->next;
    return first;
}

// The cache's own back end for libibverbs would call the shim again.
int register_range(void* pd, void* address, size_t length, unsigned access, pinmalloc_key* key) {
    errno = EIO;
    key->mr = original::ibv_reg_mr_iova2(static_cast<ibv_pd*>(pd), address, length,
                                         address_of(address), access);
    return key->mr != nullptr ? 0 : errno;
}

int deregister_range(void* /*pd*/, void* /*address*/, size_t /*length*/, pinmalloc_key key) {
    return original::ibv_dereg_mr(key.mr);
}

void forget_in_child() {
    if (!mutex.held()) mutex.reset();
    for (std::atomic<Domain*>& bucket : buckets) bucket = nullptr;
}

void watch_forks() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    static constinit Participant participant{.after_fork_in_child = forget_in_child,
                                             .after_nested_fork_in_child = forget_in_child};
    pthread_once(&once, [] { libpinmalloc.join(participant); });
}

pinmalloc_cache* create_cache(ibv_pd* pd) {
    original::ibv_dereg_mr.find();  // Now, because a handler must not wait for the loader's lock.
    const pinmalloc_backend backend{register_range, deregister_range, pd, 0, 0};
    watch_forks();
    return pinmalloc_cache_create(&backend, nullptr);
}

// Returns the cache that the key has now, which may be another thread's; or null.
pinmalloc_cache* add(std::atomic<Domain*>& bucket, Address key, ibv_pd* pd,
                     pinmalloc_cache* cache) {
    const Locked locked(mutex);
    if (const Domain* known = find(bucket, key)) return known->cache;
    Domain* domain = find(bucket, 0);
    if (domain == nullptr) {
        domain = arena.make<Domain>();
        if (domain == nullptr) return nullptr;
        domain->next = bucket;
        bucket = domain;
    }
    domain->pd = pd;
    domain->context = pd->context;
    domain->cache = cache;
    domain->key = key;
    return cache;
}

// A cache cannot be destroyed while the program still has a registration in it.
void end_domains(auto matches, bool even_if_in_use) {
    const KeepErrno keep_errno;
    const auto is_ending = [&](const Domain& domain) {
        const Locked locked(mutex);
        return domain.key != 0 && matches(domain);
    };
    for (const std::atomic<Domain*>& bucket : buckets) {
        for (Domain* domain = bucket; domain != nullptr; domain = domain->next) {
            if (!is_ending(*domain)) continue;
            if (pinmalloc_cache_destroy(domain->cache) == 0 || even_if_in_use) domain->key = 0;
        }
    }
}

}  // namespace

pinmalloc_cache* cache_for(ibv_pd* pd, unsigned access) {
    const Address key = key_of(pd, access);
    std::atomic<Domain*>& bucket = buckets[key % buckets.size()];
    if (const Domain* known = find(bucket, key)) return known->cache;
    pinmalloc_cache* fresh = create_cache(pd);
    pinmalloc_cache* winner = fresh != nullptr ? add(bucket, key, pd, fresh) : nullptr;
    if (winner != fresh) pinmalloc_cache_destroy(fresh);
    return winner;
}

void end_domains_of(ibv_pd* pd) {
    end_domains([&](const Domain& each) { return each.pd == pd; }, false);
}

// A registration that outlives its device is never put back, so its cache is never used again.
void end_domains_of(ibv_context* context) {
    end_domains([&](const Domain& each) { return each.context == context; }, true);
}

}  // namespace pinmalloc::verbs
