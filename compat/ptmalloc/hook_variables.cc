#include "compat/ptmalloc/hook_variables.h"

#include <pinmalloc/ptmalloc.h>

#include <cstring>
#include <optional>

#include "base/attributes.h"
#include "compat/ptmalloc/perturb.h"
#include "elf/search_order.h"
#include "malloc/core/blocks.h"
#include "malloc/core/guard.h"
#include "malloc/small/threads.h"

// These have no symbol version, so they also satisfy an old binary's reference to glibc's.
PINMALLOC_REPLACEABLE decltype(__malloc_hook) __malloc_hook = nullptr;
PINMALLOC_REPLACEABLE decltype(__realloc_hook) __realloc_hook = nullptr;
PINMALLOC_REPLACEABLE decltype(__memalign_hook) __memalign_hook = nullptr;
PINMALLOC_REPLACEABLE decltype(__free_hook) __free_hook = nullptr;
PINMALLOC_REPLACEABLE void (*__malloc_initialize_hook)() = nullptr;
PINMALLOC_REPLACEABLE decltype(__after_morecore_hook) __after_morecore_hook = nullptr;

namespace pinmalloc::ptmalloc {
namespace {

using namespace heap;

// A hook calls the heap in its own name, which would hide a caller that holds locks (rule 5).
template <typename Hook, typename... Arguments>
auto call(Hook* hook, Caller caller, Arguments... arguments) {
    std::optional<Deferral> deferral;
    // A fully static program allocates before callers can be looked up, and has no libraries.
    if (!elf::fully_static() && caller.is_system_library()) deferral.emplace();
    return hook(arguments..., caller.address);
}

class HookLayer final : public Layer {
  public:
    void* allocate(Request request, Caller caller) override {
        if (request.alignment > least_alignment) {
            auto* hook = __memalign_hook;
            return hook != nullptr ? call(hook, caller, request.alignment, request.size)
                                   : Layer::allocate(request, caller);
        }
        auto* hook = __malloc_hook;
        if (hook == nullptr) return Layer::allocate(request, caller);
        if (request.zeroed && request.size > largest_request) return nullptr;  // calloc overflowed.
        void* block = call(hook, caller, request.size);
        return request.zeroed && block != nullptr ? memset(block, 0, request.size) : block;
    }

    void* reallocate(void* block, Bytes size, Caller caller) override {
        auto* hook = __realloc_hook;
        return hook != nullptr ? call(hook, caller, block, size)
                               : Layer::reallocate(block, size, caller);
    }

    void deallocate(void* block, Caller caller) override {
        auto* hook = __free_hook;
        if (hook == nullptr) return Layer::deallocate(block, caller);
        const KeepErrno keep_errno;
        call(hook, caller, block);
    }
};

}  // namespace

void add_hook_layer() {
    static constinit HookLayer layer;
    static constinit std::atomic<bool> added{false};
    if (added.exchange(true)) return;
    add_perturb_layer();  // Hooks see the program's own calls, whenever it sets M_PERTURB.
    Layer::add_asleep(layer);
    hooks_to_test.on_malloc.watch(__malloc_hook);
    hooks_to_test.on_memalign.watch(__memalign_hook);
    hooks_to_test.on_realloc.watch(__realloc_hook);
    hooks_to_test.on_free.watch(__free_hook);
    guard_fast_paths();
}

}  // namespace pinmalloc::ptmalloc
