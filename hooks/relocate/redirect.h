// Points the references to a function somewhere else, by rewriting the slots that the loader
// filled.
#pragma once

#include "base/failure.h"
#include "elf/new_objects.h"

namespace pinmalloc::hooks {

// pinmalloc_redirect().
Failure redirect(const char* symbol, void* replacement, void** original, const char* const* spared);

bool is_redirected(const char* symbol);

// From now on, an object that binds past our interposers, as RTLD_DEEPBIND has it do, is bound to
// them after all. A slot that a neighbour has taken is left alone.
void start_rebinding();

// elf::listen(), also where no call to dlopen would reach us by itself.
void listen_for_objects(elf::ObjectListener& listener);

}  // namespace pinmalloc::hooks
