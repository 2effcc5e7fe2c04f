// What surrounds a control call of libibverbs.
#pragma once

#include <cerrno>
#include <type_traits>

#include "base/guards.h"
#include "compat/verbs/domains.h"
#include "runtime/private_table.h"

namespace pinmalloc::verbs {

// A thread that was cancelled inside would never leave the gate.
class ControlCall {
  public:
    explicit ControlCall(const char* name) : section_(name) {}

  private:
    NoCancellation no_cancellation_;
    LibrarySection section_;
};

// Idle registrations must not cost the program an object that it would have got without them.
template <typename Call>
auto making_room(Call call) {
    if constexpr (std::is_pointer_v<decltype(call())>) {
        auto* object = call();
        if (object != nullptr || errno != ENOMEM) return object;
        drop_idle_registrations();
    }
    return call();
}

}  // namespace pinmalloc::verbs
