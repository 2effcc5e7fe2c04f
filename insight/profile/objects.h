// The code that stacks have passed through. It is found in /proc/self/maps: the loader's own list
// needs a lock that a forked child may inherit held, and has relative paths.
#pragma once

#include "base/pool.h"
#include "base/text.h"

namespace pinmalloc::profile {

// One segment of code. It is remembered after it is unloaded, for the profile's sake.
struct Object {
    Range code;
    Bytes file_offset = 0;
    Address frame_index = 0;  // Its .eh_frame_hdr, or 0.
    Address header = 0;       // Its ELF header, or 0 for generated code.
    std::uint64_t fingerprint = 0;
    // What the profile adds to its addresses, to tell it from others that have lain in its place.
    Address shift = 0;
    bool loaded = true;
    Object* next = nullptr;
    Text path{};
};

// Its user supplies the lock.
class Objects {
  public:
    // The caller's stack keeps the object loaded. Null if there is no code at that address.
    const Object* at(Address instruction);

    // Returns whether any code has lain there. That is looked up afresh when it is next met.
    bool forget(Range released);

    template <typename Visit>
    void for_each(Visit visit) const {
        for (const Object* each = newest_; each != nullptr; each = each->next) visit(*each);
    }

  private:
    bool read_maps(Address instruction);
    void read_segments(Address instruction);
    const Object* remember();

    Arena arena_;
    Object* newest_ = nullptr;
    Address shifts_ = 0;

    // Kept off the stack, which may be a coroutine's.
    Object found_;
    Text line_{};
};

}  // namespace pinmalloc::profile
