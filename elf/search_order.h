// Where pinmalloc and libc stand among the objects that the program started with. Those are never
// unloaded, so this needs no lock; like elf::Object, it neither allocates nor calls libc.
#pragma once

#include "elf/object.h"

namespace pinmalloc::elf {

// No loader, and libc is part of the program.
bool fully_static();

// The object that holds pinmalloc: the shared library, or whatever was linked with the archive.
Object own_object();

// Has no symbols in a fully static program.
Object libc_object();

// What a call to a function of libc reaches first; null in a fully static program.
void* first_definition(const char* name);

// Whether that is our own definition.
bool is_first_definition(const char* name);

// What our own definition of a function of libc stands in front of: libc's, or that of an
// interposer in between. Null if there is none.
void* next_definition(const char* name);

// Whether we define `name`, and come before libc: linked or preloaded, not loaded late.
bool interposes(const char* name);

// Whether `object` is searched before ours.
bool comes_before_us(const Object& object);

}  // namespace pinmalloc::elf
