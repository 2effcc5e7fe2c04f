// A pool in a process that loads pinmalloc late, and keeps glibc's malloc. The builds with other
// memory managers run this too, with theirs in charge.
#include <dlfcn.h>
#include <pinmalloc/pool.h>

#include <cstring>
#include <string>

#include "base/units.h"
#include "tests/support/test.h"

using namespace pinmalloc;

namespace {

void* library() {
    const char* build = getenv("top_builddir");
    const std::string folder = build != nullptr ? build : ".";
    static void* const handle = dlopen((folder + "/.libs/libpinmalloc-cache.so").c_str(), RTLD_NOW);
    if (handle == nullptr) ck_abort_msg("%s", dlerror());
    return handle;
}

#define LATE(function) reinterpret_cast<decltype(&(function))>(dlsym(library(), #function))

struct Device {
    static int add(void* device, void* address, size_t /*length*/, unsigned /*access*/,
                   pinmalloc_key* key) {
        key->pointer = address;
        return ++static_cast<Device*>(device)->made, 0;
    }
    static int remove(void* device, void* /*address*/, size_t /*length*/, pinmalloc_key /*key*/) {
        return ++static_cast<Device*>(device)->dropped, 0;
    }

    int made = 0;
    int dropped = 0;
    const pinmalloc_backend backend{add, remove, this, 0, 0};
    pinmalloc_cache* const cache = LATE(pinmalloc_cache_create)(&backend, nullptr);
};

}  // namespace

TEST(one_registration_on_each_device_serves_a_pool_until_a_flush) {
    Device first;
    Device second;
    pinmalloc_pool* pool =
        LATE(pinmalloc_pool_create)(first.cache, PINMALLOC_ACCESS_LOCAL_WRITE, 0);
    REQUIRE(pool != nullptr);
    for (const Bytes size : {Bytes{100}, 4_KiB, 200_KiB}) {
        void* block = LATE(pinmalloc_pool_allocate)(pool, size, 0);
        pinmalloc_key key;
        pinmalloc_registration hold;
        REQUIRE(block != nullptr && LATE(pinmalloc_pool_key)(pool, block, &key) == 0);
        memset(block, 1, size);
        REQUIRE(LATE(pinmalloc_cache_acquire)(second.cache, block, size, 0, &hold) == 0);
        REQUIRE(hold.address == key.pointer && LATE(pinmalloc_cache_put)(&hold) == 0);
        LATE(pinmalloc_pool_free)(pool, block);
    }
    REQUIRE(first.made == 1 && second.made == 1 && first.dropped == 0);
    LATE(pinmalloc_cache_flush)(first.cache);
    REQUIRE(first.dropped == 1 && second.dropped == 1 && LATE(pinmalloc_pool_destroy)(pool) == 0);
}
