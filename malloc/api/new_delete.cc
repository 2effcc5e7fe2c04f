// Every form of operator new and delete. A program may replace only some, and the standard says
// which form each other one calls. So only the four basic forms touch the heap.
#include <bit>
#include <cstdlib>
#include <new>

#include "malloc/api/cxx_runtime.h"
#include "malloc/core/fast_paths.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

// Weak, so that a program's own forms win in a static link too.
#define OPERATOR PINMALLOC_EXPORT __attribute__((weak))

// The one file that catches. Where these are missing, catching() leaves that to the run time.
asm(".weak __gxx_personality_v0, __cxa_begin_catch, __cxa_end_catch, _ZSt9terminatev");
[[gnu::weak, gnu::visibility("default")]] void linked_personality() asm("__gxx_personality_v0");

using std::align_val_t;
using std::nothrow_t;

// Second names, which a program's own forms cannot take.
extern "C" {
void* pinmalloc_own_malloc(size_t size) noexcept;
void pinmalloc_own_free(void* block) noexcept;
void* pinmalloc_own_new(size_t size);
void* pinmalloc_own_aligned_new(size_t size, align_val_t alignment);
void* pinmalloc_own_array_new(size_t size);
void* pinmalloc_own_aligned_array_new(size_t size, align_val_t alignment);
}

namespace {

// Comparing is cheaper than an indirect jump to a form that is nearly always our own.
template <typename Function>
bool is_replaced(Function* own, std::type_identity_t<Function>* in_use) {
    asm("" : "+r"(in_use));  // The compiler believes that it knows the answer.
    return __builtin_expect(in_use != own, false);
}

// A program may bring its own malloc and free, and count on the operators to call them.
bool malloc_is_replaced() {
    return is_replaced(pinmalloc_own_malloc, malloc) || is_replaced(pinmalloc_own_free, free);
}

// Such a program has the fast paths guarded, so that they stay open to malloc and free themselves.
template <Guard unhooked>
bool and_not_replaced() {
    return unhooked() && !malloc_is_replaced();
}

void* try_new(Bytes size, Bytes alignment, Caller caller) {
    if (!std::has_single_bit(alignment)) return nullptr;
    if (malloc_is_replaced()) {
        size = std::max<Bytes>(size, 1);
        if (alignment <= least_alignment) return malloc(size);
        return size <= largest_request ? aligned_alloc(alignment, align_up(size, alignment))
                                       : nullptr;
    }
    return alignment <= least_alignment ? allocate_slowly(size, caller)
                                        : allocate_aligned_slowly(size, alignment, caller);
}

[[gnu::noinline]] void* new_slowly(Bytes size, Bytes alignment, Caller caller) {
    for (;;) {
        if (void* block = try_new(size, alignment, caller)) return block;
        const CxxRuntime runtime(caller);
        const std::new_handler handler = runtime.new_handler();
        if (handler == nullptr) runtime.throw_bad_alloc();
        handler();
    }
}

[[gnu::always_inline]] inline void* new_fast(Bytes size) {
    if (void* block = allocate_from_bin<and_not_replaced<malloc_is_unhooked>>(size)) [[likely]]
        return block;
    return new_slowly(size, least_alignment, PINMALLOC_CALLER);
}

[[gnu::noinline]] void delete_slowly(void* block, Caller caller) noexcept {
    malloc_is_replaced() ? free(block) : deallocate_slowly(block, caller);
}

[[gnu::always_inline]] inline void delete_fast(void* block) {
    deallocate_fast<delete_slowly, and_not_replaced<free_is_unhooked>>(block);
}

bool any_new_is_replaced() {
    return is_replaced(pinmalloc_own_new, operator new) ||
           is_replaced(pinmalloc_own_aligned_new, operator new) ||
           is_replaced(pinmalloc_own_array_new, operator new[]) ||
           is_replaced(pinmalloc_own_aligned_array_new, operator new[]);
}

bool can_catch() {
    auto* personality = linked_personality;
    // clang uses this symbol itself, and so believes that it is there.
    asm("" : "+r"(personality));
    return personality != nullptr;
}

// Calls a form that throws, for the nothrow form named `symbol`.
template <typename... Alignment>
void* catching(Caller caller, std::type_identity_t<void*(size_t, Alignment...)>* throwing,
               const char* symbol, size_t size, Alignment... alignment) {
    if (!can_catch()) {
        // The search for the run time takes the loader's lock, so the heap is tried first.
        const bool replaced = any_new_is_replaced();
        const Bytes aligned_to = std::max({least_alignment, static_cast<Bytes>(alignment)...});
        if (void* block = replaced ? nullptr : try_new(size, aligned_to, caller)) return block;
        using Nothrow = void*(size_t, Alignment..., const nothrow_t&);
        auto* theirs = reinterpret_cast<Nothrow*>(CxxRuntime(caller).find(symbol));
        if (theirs != nullptr) return theirs(size, alignment..., nothrow_t{});
        return replaced ? throwing(size, alignment...) : nullptr;
    }
    try {
        return throwing(size, alignment...);
    } catch (...) {
        return nullptr;
    }
}

}  // namespace

void* pinmalloc_own_new(size_t size) { return new_fast(size); }

void* pinmalloc_own_aligned_new(size_t size, align_val_t alignment) {
    if (void* block = allocate_from_bin<and_not_replaced<nothing_is_hooked>>(
            size, static_cast<Bytes>(alignment))) [[likely]]
        return block;
    return new_slowly(size, static_cast<Bytes>(alignment), PINMALLOC_CALLER);
}

void* pinmalloc_own_array_new(size_t size) {
    return is_replaced(pinmalloc_own_new, operator new) ? operator new(size) : new_fast(size);
}

void* pinmalloc_own_aligned_array_new(size_t size, align_val_t alignment) {
    return operator new(size, alignment);
}

extern "C" void pinmalloc_own_delete(void* block) noexcept { delete_fast(block); }

OPERATOR void* operator new(size_t size) __attribute__((alias("pinmalloc_own_new")));
OPERATOR void* operator new(size_t size, align_val_t alignment)
    __attribute__((alias("pinmalloc_own_aligned_new")));
OPERATOR void* operator new[](size_t size) __attribute__((alias("pinmalloc_own_array_new")));
OPERATOR void* operator new[](size_t size, align_val_t alignment)
    __attribute__((alias("pinmalloc_own_aligned_array_new")));

OPERATOR void operator delete(void* block) noexcept __attribute__((alias("pinmalloc_own_delete")));
OPERATOR void operator delete(void* block, align_val_t) noexcept { delete_fast(block); }

OPERATOR void* operator new(size_t size, const nothrow_t&) noexcept {
    return catching<>(PINMALLOC_CALLER, operator new, "_ZnwmRKSt9nothrow_t", size);
}
OPERATOR void* operator new[](size_t size, const nothrow_t&) noexcept {
    return catching<>(PINMALLOC_CALLER, operator new[], "_ZnamRKSt9nothrow_t", size);
}
OPERATOR void* operator new(size_t size, align_val_t alignment, const nothrow_t&) noexcept {
    return catching<align_val_t>(PINMALLOC_CALLER, operator new,
                                 "_ZnwmSt11align_val_tRKSt9nothrow_t", size, alignment);
}
OPERATOR void* operator new[](size_t size, align_val_t alignment, const nothrow_t&) noexcept {
    return catching<align_val_t>(PINMALLOC_CALLER, operator new[],
                                 "_ZnamSt11align_val_tRKSt9nothrow_t", size, alignment);
}

OPERATOR void operator delete(void* block, size_t) noexcept {
    is_replaced(pinmalloc_own_delete, operator delete) ? operator delete(block)
                                                       : delete_fast(block);
}
OPERATOR void operator delete(void* block, const nothrow_t&) noexcept { operator delete(block); }
OPERATOR void operator delete[](void* block) noexcept {
    is_replaced(pinmalloc_own_delete, operator delete) ? operator delete(block)
                                                       : delete_fast(block);
}
OPERATOR void operator delete[](void* block, size_t) noexcept { operator delete[](block); }
OPERATOR void operator delete[](void* block, const nothrow_t&) noexcept {
    operator delete[](block);
}

OPERATOR void operator delete(void* block, size_t, align_val_t alignment) noexcept {
    operator delete(block, alignment);
}
OPERATOR void operator delete(void* block, align_val_t alignment, const nothrow_t&) noexcept {
    operator delete(block, alignment);
}
OPERATOR void operator delete[](void* block, align_val_t alignment) noexcept {
    operator delete(block, alignment);
}
OPERATOR void operator delete[](void* block, size_t, align_val_t alignment) noexcept {
    operator delete[](block, alignment);
}
OPERATOR void operator delete[](void* block, align_val_t alignment, const nothrow_t&) noexcept {
    operator delete[](block, alignment);
}
