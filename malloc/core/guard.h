// A program that knows the __malloc_hook family may set one at any time, by a plain store. So each
// of its calls has to look, and yet most such programs never set one. Their fast paths are guarded:
// the first test fails as if they were closed, and a second one, which other programs do not reach,
// lets the call back in unless its hook is set.
#pragma once

#include "malloc/small/bins.h"

namespace pinmalloc::heap {

// A pointer of the program's.
class HookVariable {
  public:
    template <typename Function>
    void watch(Function* volatile& variable) {
        variable_.store(reinterpret_cast<const Word*>(&variable), std::memory_order_relaxed);
    }
    bool is_set() const { return *variable_.load(std::memory_order_relaxed) != 0; }

  private:
    using Word = volatile Address;
    static constexpr Address never_set = 0;
    std::atomic<const Word*> variable_{&never_set};
};

struct HookVariables {
    HookVariable on_malloc, on_memalign, on_realloc, on_free;
};
inline constinit HookVariables hooks_to_test;

// Whether a call may pass the guard.
using Guard = bool();

inline bool malloc_is_unhooked() { return !hooks_to_test.on_malloc.is_set(); }
inline bool free_is_unhooked() { return !hooks_to_test.on_free.is_set(); }
inline bool nothing_is_hooked() {
    return malloc_is_unhooked() && free_is_unhooked() && !hooks_to_test.on_memalign.is_set() &&
           !hooks_to_test.on_realloc.is_set();
}

template <Guard guard = nothing_is_hooked>
[[gnu::always_inline]] inline bool serves(const Bins& bins, Bytes size) {
    if (bins.serves(size)) [[likely]]
        return true;
    return bins.serves_behind_guard(size) && guard();
}

template <Guard guard = nothing_is_hooked, bool is_metered = false>
[[gnu::always_inline]] inline bool accepts(Bins& bins, Tag tag) {
    if (bins.accepts(tag)) [[likely]]
        return true;
    // Or gcc keeps the first test's operand for this one, at the cost of an instruction for all.
    std::atomic_signal_fence(std::memory_order_acquire);
    return bins.accepts_behind_guard(tag) && guard() &&
           (!is_metered || --bins.frees_until_clock > 0);
}

}  // namespace pinmalloc::heap
