// DMTCP keeps checkpoints out of the heap by wrapping malloc, but our operator new does not call
// malloc, and it does not wrap every other way in.
#include "compat/dmtcp/heap_layer.h"

#include "dispatch/gate.h"
#include "malloc/core/layer.h"

namespace pinmalloc::dmtcp {
namespace {

using heap::Caller;

class Uninterrupted final : public heap::Layer {
  public:
    void* allocate(heap::Request request, Caller caller) override {
        const NoCheckpoint no_checkpoint;
        return Layer::allocate(request, caller);
    }
    void* reallocate(void* block, Bytes size, Caller caller) override {
        const NoCheckpoint no_checkpoint;
        return Layer::reallocate(block, size, caller);
    }
    void deallocate(void* block, Caller caller) override {
        const NoCheckpoint no_checkpoint;
        Layer::deallocate(block, caller);
    }
    bool trim(Bytes kept) override {
        const NoCheckpoint no_checkpoint;
        return Layer::trim(kept);
    }
};

constinit Uninterrupted layer;

}  // namespace

void keep_checkpoints_out_of_heap() { heap::Layer::add(layer); }

}  // namespace pinmalloc::dmtcp
