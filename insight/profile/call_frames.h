// Reads an object's .eh_frame, which says how to find a caller without a frame pointer. libgcc's
// unwinder would be one more library to need, and before glibc 2.35 it takes the loader's lock.
#pragma once

#include <cstdint>

#include "base/units.h"

namespace pinmalloc::profile {

// The registers that unwinding follows. `cfa` is the canonical frame address of DWARF: the stack
// pointer of the caller. `link` holds a return address that has not been saved yet.
enum class Register : std::uint8_t { unknown, sp, fp, link, cfa, count };

// A register plus an offset, or the word at that address.
struct Recipe {
    Register base = Register::unknown;
    bool loads = false;
    std::int32_t offset = 0;
};

// How to get the caller's registers at one instruction.
struct UnwindRule {
    Recipe cfa;
    Recipe fp{Register::fp};
    Recipe return_address{Register::link};
    bool is_signal_frame = false;
};

// `index` is the object's .eh_frame_hdr. The rule's cfa is unknown if the object does not say.
UnwindRule unwind_rule_at(Address index, Address instruction);

}  // namespace pinmalloc::profile
