#include "malloc/pool/calls.h"

#include "malloc/pool/pool_heap.h"

namespace pinmalloc::heap {
namespace {

constinit Arena arena;

template <auto member>
constexpr auto call = []<typename Heap, typename... Arguments>(Heap& heap, Arguments... arguments) {
    return (heap.*member)(arguments...);
};

}  // namespace

constinit const PoolCalls pool_calls{
    .make = [] { return arena.make<PoolHeap>(); },
    .grain = Pages::grain,
    .begin = call<&PoolHeap::begin>,
    .least_piece = call<&PoolHeap::least_piece>,
    .add = call<&PoolHeap::add>,
    .drain = call<&PoolHeap::drain>,
    .remove_if_idle = call<&PoolHeap::remove_if_idle>,
    .used_bytes = call<&PoolHeap::used_bytes>,
    .allocate = call<&PoolHeap::allocate>,
    .deallocate = call<&PoolHeap::deallocate>,
    .owner_of = call<&PoolHeap::owner_of>,
};

}  // namespace pinmalloc::heap
