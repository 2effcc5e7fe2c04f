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
    .make =
        [](Shortage shortage) {
            PoolHeap* heap = arena.make<PoolHeap>();
            if (heap != nullptr) heap->shortage = shortage;
            return heap;
        },
    .grain = Pages::grain,
    .begin = call<&PoolHeap::begin>,
    .least_piece = call<&PoolHeap::least_piece>,
    .add = call<&PoolHeap::add>,
    .drain = call<&PoolHeap::drain>,
    .remove_if_idle = call<&PoolHeap::remove_if_idle>,
    .used_bytes = call<&PoolHeap::used_bytes>,
    .try_allocate = call<&PoolHeap::try_allocate>,
    .allocate = call<&PoolHeap::allocate>,
    .deallocate = call<&PoolHeap::deallocate>,
    .owner_of = call<&PoolHeap::owner_of>,
    .owners = call<&PoolHeap::owners>,
};

}  // namespace pinmalloc::heap
