// A communication library that keeps registrations, on hooks of its own. Each has a folder beside
// this one, and a row in feeder.cc.
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "elf/image.h"

namespace pinmalloc::feeder {

// The way into one loaded copy of a stack.
struct Connection {
    // Drops the copy's registrations in a range, and may be called as a handler is.
    void (*invalidate)(void* target, Range range) = nullptr;
    void* target = nullptr;
    // At exit.
    void (*close)(void* target) = nullptr;

    Text version{};
    // Why the copy is left alone, if `invalidate` is null. Null if it needs no feeding.
    const char* obstacle = "pinmalloc does not know this version";
};

struct Stack {
    const char* name;
    const char* marker;  // A symbol that only this stack defines.
    // The object is relocated, but its constructors may not have run.
    Connection (*connect)(const elf::Image& image);
};

extern const Stack libfabric;
extern const Stack open_mpi;
extern const Stack ucx;

}  // namespace pinmalloc::feeder
