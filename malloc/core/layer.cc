#include "malloc/core/layer.h"

#include "malloc/small/threads.h"

namespace pinmalloc::heap {

void Layer::add(Layer& layer) {
    add_asleep(layer);
    close_fast_paths();
}

void Layer::add_asleep(Layer& layer) {
    layer.inner_ = outermost();
    while (!outermost_.compare_exchange_weak(layer.inner_, &layer)) {
    }
}

void* Layer::allocate(Request request, Caller caller) {
    return inner_ != nullptr ? inner_->allocate(request, caller) : heap::allocate(request, caller);
}

void* Layer::reallocate(void* block, Bytes size, Caller caller) {
    return inner_ != nullptr ? inner_->reallocate(block, size, caller)
                             : heap::reallocate(block, size, caller);
}

void Layer::deallocate(void* block, Caller caller) {
    inner_ != nullptr ? inner_->deallocate(block, caller) : heap::deallocate(block, caller);
}

Bytes Layer::usable_size(const void* block) {
    return inner_ != nullptr ? inner_->usable_size(block) : heap::usable_size(block);
}

bool Layer::trim(Bytes kept) { return inner_ != nullptr ? inner_->trim(kept) : heap::trim(kept); }

}  // namespace pinmalloc::heap
