// The exported functions: one for each row of calls.def.
#include "compat/verbs/contexts.h"
#include "compat/verbs/control.h"
#include "compat/verbs/domains.h"
#include "compat/verbs/original.h"
#include "compat/verbs/registrations.h"
#include "elf/signature.h"

namespace pinmalloc::verbs {
namespace {

struct Gated {
    static auto call(auto& original, auto... arguments) {
        const ControlCall inside(original.name);
        return making_room([&] { return original(arguments...); });
    }
};

// Passes the gate, and then sleeps outside it, open to signals and cancellation.
struct Sleeps {
    static auto call(auto& original, auto... arguments) {
        { const ControlCall passing(original.name); }
        return original(arguments...);
    }
};

struct OpensContext {
    static ibv_context* call(auto& original, auto argument) {
        const ControlCall inside(original.name);
        ibv_context* context = original(argument);
        if (context != nullptr) gate_inline_calls(context);
        return context;
    }
};

struct EndsDomain {
    static auto call(auto& original, ibv_pd* pd) {
        const ControlCall inside(original.name);
        end_domains_of(pd);
        return original(pd);
    }
};

template <auto replacement>
struct By {
    static auto call(auto& original, auto... arguments) {
        const ControlCall inside(original.name);
        return replacement(arguments...);
    }
};

// A program that looks for a new function finds ours, even if its libibverbs has none.
template <typename Treatment>
struct IfPresent {
    static ibv_mr* call(auto& original, auto... arguments) {
        if (original.look_up() != nullptr) return Treatment::call(original, arguments...);
        errno = EOPNOTSUPP;
        return nullptr;
    }
};

int close_device(ibv_context* context) {
    end_domains_of(context);
    restore_inline_calls(context);
    return original::ibv_close_device(context);
}

}  // namespace

#define CALL(name, version, arity, treatment) \
    INTERPOSER(name, arity) { return treatment::call(original::name ARGUMENTS_##arity); }
#include "compat/verbs/calls.def"

}  // namespace pinmalloc::verbs
