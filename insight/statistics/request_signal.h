// PINMALLOC_PROFILE_SIGNAL: a signal that asks for something which needs our locks.
#pragma once

namespace pinmalloc::statistics {

// Has that signal call `action`, at a moment when its thread holds none of our locks. Returns
// false, and changes nothing, if the program has a handler for it already.
bool act_on_signal(int number, void (*action)());

}  // namespace pinmalloc::statistics
