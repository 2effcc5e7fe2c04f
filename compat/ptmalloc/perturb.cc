#include "compat/ptmalloc/perturb.h"

#include <cstring>

#include "malloc/core/blocks.h"
#include "malloc/small/threads.h"

namespace pinmalloc::ptmalloc {
namespace {

using namespace heap;

constinit std::atomic<int> perturb{0};

class PerturbLayer final : public Layer {
  public:
    void* allocate(Request request, Caller caller) override {
        void* block = Layer::allocate(request, caller);
        const int value = perturb;
        if (value != 0 && block != nullptr && !request.zeroed) {
            // All of it, since realloc may let the block grow where it is.
            memset(block, ~value, Layer::usable_size(block));
        }
        return block;
    }

    void* reallocate(void* address, Bytes size, Caller caller) override {
        if (perturb == 0) return Layer::reallocate(address, size, caller);
        const Range block = Range::at(address, Layer::usable_size(address));
        return reallocate_through(*this, block, size, caller);
    }

    void deallocate(void* address, Caller caller) override {
        const int value = perturb;
        const Range block = value != 0 ? block_at(address) : Range{};
        if (!block.empty() && is_plain_memory(block)) {
            memset(address, value, Layer::usable_size(address));
        }
        Layer::deallocate(address, caller);
    }
};

}  // namespace

void add_perturb_layer() {
    static constinit PerturbLayer layer;
    static constinit std::atomic<bool> added{false};
    if (!added.exchange(true)) Layer::add_asleep(layer);
}

void set_perturb(int value) {
    perturb = value;
    if (value == 0) return;
    add_perturb_layer();
    close_fast_paths();
}

}  // namespace pinmalloc::ptmalloc
