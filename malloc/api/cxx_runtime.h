// What operator new needs from a C++ run time, which we do not link. A process may have several,
// each brought in by a plug-in long after us, and out of sight of our own references.
#pragma once

#include <new>
#include <optional>

#include "elf/object.h"
#include "malloc/core/caller.h"

namespace pinmalloc::heap {

class CxxRuntime {
  public:
    // The one that the calling code is bound to. It takes a search, so this is for failures alone.
    explicit CxxRuntime(Caller caller);

    std::new_handler new_handler() const;
    [[noreturn]] void throw_bad_alloc() const;

    // Its own definition of a symbol, or null.
    void* find(const char* symbol) const;

  private:
    template <typename T>
    T* find_or(T* linked, const char* symbol) const;

    std::optional<elf::Object> object_;  // None if it exports nothing, as in a static program.
};

}  // namespace pinmalloc::heap
