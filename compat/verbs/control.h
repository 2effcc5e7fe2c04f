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

// A cgroup's limit on RDMA objects gives EAGAIN, and a full table of the device may give ENOSPC.
inline bool is_lack_of_room(int error) {
    return error == ENOMEM || error == EAGAIN || error == ENOSPC;
}

// Idle registrations must not cost the program an object that it would have got without them.
template <typename Call>
auto making_room(Call call) {
    using Result = decltype(call());
    if constexpr (std::is_pointer_v<Result>) {
        auto* object = call();
        if (object != nullptr || !is_lack_of_room(errno)) return object;
        drop_idle_registrations();
    } else if constexpr (std::is_same_v<Result, int>) {
        // Such as ibv_resize_cq, which pins a new queue.
        if (const int error = call(); error != ENOMEM) return error;
        drop_idle_registrations();
    }
    return call();
}

}  // namespace pinmalloc::verbs
