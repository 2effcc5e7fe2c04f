// DMTCP's own thread allocates while the others are stopped, so none may be stopped with a lock of
// the heap. DMTCP sees to that by wrapping malloc, but our operator new does not call malloc.
#include "compat/dmtcp/heap_layer.h"

#include "base/guards.h"
#include "compat/dmtcp/abi.h"
#include "malloc/core/layer.h"

namespace pinmalloc::dmtcp {
namespace {

using heap::Caller;

// These calls nest, and keep errno.
struct NoCheckpoint : Immovable {
    NoCheckpoint() { dmtcp_disable_ckpt(); }
    ~NoCheckpoint() { dmtcp_enable_ckpt(); }
};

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
