#include "malloc/api/cxx_runtime.h"

#include "base/message.h"
#include "elf/image.h"

#define GET_NEW_HANDLER "_ZSt15get_new_handlerv"
#define THROW_BAD_ALLOC "_ZSt17__throw_bad_allocv"

#pragma GCC visibility push(default)
[[gnu::weak]] std::new_handler linked_get_new_handler() asm(GET_NEW_HANDLER);
[[gnu::weak]] void linked_throw_bad_alloc() asm(THROW_BAD_ALLOC);
#pragma GCC visibility pop

namespace pinmalloc::heap::cxx_runtime {
namespace {

template <typename Function>
Function* linked_or_found(Function* linked, const char* symbol) {
    return linked != nullptr ? linked : reinterpret_cast<Function*>(find(symbol));
}

}  // namespace

void* find(const char* symbol) {
    void* found = nullptr;
    elf::for_each_image([&](const elf::Image& image) {
        const elf::Object object = image.object();
        if (found == nullptr && object.defines(GET_NEW_HANDLER)) found = object.definition(symbol);
    });
    return found;
}

std::new_handler new_handler() {
    auto* get = linked_or_found(linked_get_new_handler, GET_NEW_HANDLER);
    return get != nullptr ? get() : nullptr;
}

void throw_bad_alloc() {
    if (auto* thrower = linked_or_found(linked_throw_bad_alloc, THROW_BAD_ALLOC)) thrower();
    fatal("operator new: out of memory, and no C++ run time is there to throw std::bad_alloc");
}

}  // namespace pinmalloc::heap::cxx_runtime
