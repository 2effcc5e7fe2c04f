// What the program gets in place of a cached registration, which may be larger and shared.
#pragma once

#include <infiniband/verbs.h>
#include <pinmalloc/cache.h>

#include <array>
#include <cstddef>

#include "base/spares.h"

namespace pinmalloc::verbs {

// Where a handle's keys come from.
struct Backing {
    ibv_mr* real = nullptr;
    pinmalloc_registration hold{};  // All zeros if `real` is not the cache's.
};

struct alignas(64) Handle {
    ibv_mr visible{};
    // A provider that binds a window reads its own fields here. Zeros mean an ordinary region.
    std::array<std::byte, 64> providers_part{};
    Backing backing;
    unsigned access = 0;
    Spares<Handle>* home = nullptr;
    Handle* next_spare = nullptr;
};

// Null if there is no memory.
Handle* new_handle();
void delete_handle(Handle* handle);

// Null if `mr` is libibverbs' own.
Handle* handle_of(ibv_mr* mr);

}  // namespace pinmalloc::verbs
