#include "compat/verbs/domains.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "base/list.h"
#include "base/mutex.h"
#include "base/units.h"
#include "compat/verbs/original.h"
#include "runtime/private_table.h"

namespace pinmalloc::verbs {
namespace {

struct Domain {
    ibv_context* context;
    ibv_pd* pd;
    unsigned rights;
    pinmalloc_cache* cache;
    Links<Domain> links;
};

// Nothing is called under this lock, so a handler may take it.
constinit Mutex mutex;
constinit List<Domain> domains;
constinit std::atomic<bool> fork_protection{false};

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

void before_fork() {
    if (fork_protection) drop_idle_registrations();
}

void forget_in_child() {
    mutex.reset();
    domains = {};
}

// After the first cache is made, so that before_fork() runs ahead of the cache's own handler.
void watch_forks() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    static constinit Participant participant{.before_fork = before_fork,
                                             .after_fork_in_child = forget_in_child};
    pthread_once(&once, [] { libpinmalloc.join(participant); });
}

Domain* create(ibv_pd* pd, unsigned rights) {
    original::ibv_dereg_mr.find();  // Now, because a handler must not wait for the loader's lock.
    const pinmalloc_backend backend{register_range, deregister_range, pd, 0, 0};
    pinmalloc_cache* cache = pinmalloc_cache_create(&backend, nullptr);
    void* memory = cache != nullptr ? malloc(sizeof(Domain)) : nullptr;
    if (memory == nullptr) {
        pinmalloc_cache_destroy(cache);
        return nullptr;
    }
    // Some builds of libibverbs obey these without a call that the shim could see.
    if (getenv("RDMAV_FORK_SAFE") != nullptr || getenv("IBV_FORK_SAFE") != nullptr) {
        note_fork_protection();
    }
    watch_forks();
    return new (memory) Domain{pd->context, pd, rights, cache, {}};
}

// Fails while the program still has a registration in it.
bool destroy(Domain* domain) {
    pinmalloc_cache_flush(domain->cache);
    if (pinmalloc_cache_destroy(domain->cache) != 0) return false;
    free(domain);
    return true;
}

Domain* find(auto matches) {
    for (Domain* domain : domains) {
        if (matches(*domain)) return domain;
    }
    return nullptr;
}

// Returns those that are still in use.
List<Domain> take_and_destroy(auto matches) {
    const KeepErrno keep_errno;
    const auto take = [&] {
        const Locked locked(mutex);
        Domain* domain = find(matches);
        if (domain != nullptr) domains.remove(domain);
        return domain;
    };
    List<Domain> in_use;
    while (Domain* domain = take()) {
        if (!destroy(domain)) in_use.push_back(domain);
    }
    return in_use;
}

}  // namespace

pinmalloc_cache* cache_for(ibv_pd* pd, unsigned access) {
    const unsigned rights = access & remote_rights;
    const auto matches = [&](const Domain& each) { return each.pd == pd && each.rights == rights; };
    const auto find_or_add = [&](Domain* fresh) {
        const Locked locked(mutex);
        if (Domain* known = find(matches)) return known;
        if (fresh != nullptr) domains.push_front(fresh);
        return fresh;
    };
    if (const Domain* known = find_or_add(nullptr)) return known->cache;
    Domain* fresh = create(pd, rights);
    if (fresh == nullptr) return nullptr;
    const Domain* winner = find_or_add(fresh);
    if (winner != fresh) destroy(fresh);
    return winner->cache;
}

void end_domains_of(ibv_pd* pd) {
    List<Domain> in_use = take_and_destroy([&](const Domain& each) { return each.pd == pd; });
    const Locked locked(mutex);
    while (Domain* domain = in_use.pop_front()) domains.push_front(domain);
}

// A registration that outlives its device is never put back, so its cache is never used again.
void end_domains_of(ibv_context* context) {
    List<Domain> in_use =
        take_and_destroy([&](const Domain& each) { return each.context == context; });
    while (Domain* domain = in_use.pop_front()) free(domain);
}

void note_fork_protection() { fork_protection = true; }

}  // namespace pinmalloc::verbs
