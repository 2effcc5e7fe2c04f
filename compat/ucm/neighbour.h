// UCX's own libucm, where it is loaded behind this library. It keeps the names that are not part of
// <ucm/api/ucm.h>, and its modules are the only ones to see a GPU's memory come and go.
#pragma once

#include <dlfcn.h>

namespace pinmalloc::ucm {

// Null if that library is not loaded, and then the program finds no error of ours in dlerror().
// Otherwise it stays loaded.
inline void* loaded_library(const char* soname) {
    void* library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) dlerror();
    return library;
}

// Its own definition of a name, be it one that this library has taken; or null.
template <typename Type>
Type* ucx_definition(const char* name) {
    void* library = loaded_library("libucm.so.0");
    return library != nullptr ? reinterpret_cast<Type*>(dlsym(library, name)) : nullptr;
}

}  // namespace pinmalloc::ucm
