// libibverbs' own functions, which the shim's hide.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

#include "base/message.h"
#include "compat/verbs/newer.h"
#include "elf/image.h"
#include "elf/search_order.h"

// The header hides these functions behind macros of the same names.
#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace pinmalloc::verbs {

template <typename Function>
class Original;

template <typename Result, typename... Arguments>
class Original<Result(Arguments...)> {
  public:
    using Pointer = Result (*)(Arguments...);

    constexpr explicit Original(const char* symbol) : name(symbol) {}

    Result operator()(Arguments... arguments) { return find()(arguments...); }

    // Not left to a constructor of ours: other libraries' constructors make verbs calls.
    Pointer look_up() {
        if (const Pointer known = address_) return known;
        // dlsym would wait for any dlclose, whose destructors may be waiting for this thread.
        Pointer found = nullptr;
        elf::with_list_locked(
            [&] { found = reinterpret_cast<Pointer>(elf::next_definition(name)); });
        return address_ = found;
    }

    Pointer find() {
        const Pointer found = look_up();
        if (found == nullptr) fatal("no libibverbs with %s is loaded after the shim", name);
        return found;
    }

    const char* const name;

  private:
    std::atomic<Pointer> address_{nullptr};
};

namespace original {
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define CALL(name, version, arity, treatment) \
    inline constinit Original<decltype(::name)> name{#name};
#include "compat/verbs/calls.def"
#undef CALL
// NOLINTEND(bugprone-macro-parentheses)
}  // namespace original

}  // namespace pinmalloc::verbs
