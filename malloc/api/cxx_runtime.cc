#include "malloc/api/cxx_runtime.h"

#include "base/message.h"
#include "elf/image.h"

// The names are those of the Itanium C++ ABI, which libstdc++ and libc++abi both follow.
#define GET_NEW_HANDLER "_ZSt15get_new_handlerv"
#define ALLOCATE_EXCEPTION "__cxa_allocate_exception"
#define THROW "__cxa_throw"
#define BAD_ALLOC_TYPE "_ZTISt9bad_alloc"
#define BAD_ALLOC_VTABLE "_ZTVSt9bad_alloc"

#pragma GCC visibility push(default)
[[gnu::weak]] std::new_handler linked_get_new_handler() asm(GET_NEW_HANDLER);
[[gnu::weak]] void* linked_allocate_exception(std::size_t size) asm(ALLOCATE_EXCEPTION);
[[gnu::weak]] void linked_throw(void* thrown, void* type, void (*destroy)(void*)) asm(THROW);
[[gnu::weak]] extern char linked_type asm(BAD_ALLOC_TYPE);
[[gnu::weak]] extern void* linked_vtable asm(BAD_ALLOC_VTABLE);
#pragma GCC visibility pop

namespace pinmalloc::heap {
namespace {

// Code that can catch has a pointer to its run time's personality routine.
const void* personality_of(const elf::Object& object) {
    const auto reference = object.reference_to("__gxx_personality_v0");
    return reference ? reference->target() : nullptr;
}

}  // namespace

CxxRuntime::CxxRuntime(Caller caller) {
    const auto consider = [&](const elf::Image& image) {
        if (!object_ && image.object().defines(THROW)) object_ = image.object();
    };
    if (const auto calling = elf::image_at(caller.address)) {
        if (const auto bound = elf::image_at(personality_of(calling->object()))) consider(*bound);
    }
    if (!object_ && linked_throw == nullptr) elf::for_each_image(consider);
}

void* CxxRuntime::find(const char* symbol) const {
    return object_ ? object_->definition(symbol) : nullptr;
}

template <typename T>
T* CxxRuntime::find_or(T* linked, const char* symbol) const {
    void* found = find(symbol);
    return found != nullptr ? reinterpret_cast<T*>(found) : linked;
}

std::new_handler CxxRuntime::new_handler() const {
    auto* get = find_or(linked_get_new_handler, GET_NEW_HANDLER);
    return get != nullptr ? get() : nullptr;
}

// `throw std::bad_alloc()`, by hand: a run time that is linked statically has only what was needed.
void CxxRuntime::throw_bad_alloc() const {
    auto* allocate = find_or(linked_allocate_exception, ALLOCATE_EXCEPTION);
    auto* raise = find_or(linked_throw, THROW);
    char* type = find_or(&linked_type, BAD_ALLOC_TYPE);
    void** vtable = find_or(&linked_vtable, BAD_ALLOC_VTABLE);
    if (allocate != nullptr && raise != nullptr && type != nullptr && vtable != nullptr) {
        // All that the object holds is a pointer to its virtual functions, which follow two words.
        auto** thrown = static_cast<void**>(allocate(sizeof(std::bad_alloc)));
        *thrown = vtable + 2;
        raise(thrown, type, nullptr);
    }
    fatal("operator new: out of memory, and no C++ run time is there to throw std::bad_alloc");
}

}  // namespace pinmalloc::heap
