#pragma once

#include <span>

#include "insight/profile/call_frames.h"
#include "insight/profile/objects.h"

namespace pinmalloc::profile {

// Return addresses from the innermost call outwards, each with its object's shift.
struct Stack {
    std::size_t depth = 0;
    std::array<Address, 64> room{};

    std::span<const Address> frames() const { return {room.data(), depth}; }
};

// Remembers the last few pages of stack that could be read, since asking takes a system call.
class ReadablePages {
  public:
    bool hold(Address address);
    void forget(Range released);

  private:
    std::array<Address, 64> pages_{};
};

// Walks the calling thread's stack. It allocates nothing, and survives wrong unwind tables. Its
// user supplies the lock.
class Unwinder {
  public:
    // From the return address `first` on, or from the innermost if that is null.
    const Stack& unwind(const void* first);

    // Code or a stack may have gone from there.
    void forget(Range released);

    const Objects& objects() const { return objects_; }

  private:
    struct Place {
        Address return_address = 0;
        Address shift = 0;
        unsigned generation = 0;
        UnwindRule rule;
    };

    const Place& place_of(Address return_address);

    Objects objects_;
    ReadablePages readable_;
    // A cache, without which a frame would cost twenty times more.
    std::array<Place, 4096> places_{};
    const Object* last_object_ = nullptr;  // In this walk, so it is known to be loaded.
    unsigned generation_ = 0;
    Stack stack_;
};

}  // namespace pinmalloc::profile
