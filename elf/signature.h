// For a table of interposers: a function's parameters, from its declaration. The wrong arity does
// not compile.
#pragma once

#include <tuple>

#include "base/attributes.h"

namespace pinmalloc::elf {

template <bool nothrow, typename Returned, typename... Arguments>
struct Signature {
    static constexpr bool is_noexcept = nothrow;
    using Result = Returned;
    template <std::size_t index>
    using Argument = std::tuple_element_t<index, std::tuple<Arguments...>>;
};

template <bool nothrow, typename Returned, typename... Arguments>
Signature<nothrow, Returned, Arguments...> signature_of(
    Returned (*)(Arguments...) noexcept(nothrow));

}  // namespace pinmalloc::elf

#define SIGNATURE(name) decltype(::pinmalloc::elf::signature_of(::name))
#define TYPE(name, index) SIGNATURE(name)::Argument<index>
#define PARAMETERS_0(name)
#define PARAMETERS_1(name) TYPE(name, 0) a
#define PARAMETERS_2(name) PARAMETERS_1(name), TYPE(name, 1) b
#define PARAMETERS_3(name) PARAMETERS_2(name), TYPE(name, 2) c
#define PARAMETERS_4(name) PARAMETERS_3(name), TYPE(name, 3) d
#define PARAMETERS_5(name) PARAMETERS_4(name), TYPE(name, 4) e
#define PARAMETERS_6(name) PARAMETERS_5(name), TYPE(name, 5) f
#define ARGUMENTS_0
#define ARGUMENTS_1 , a
#define ARGUMENTS_2 , a, b
#define ARGUMENTS_3 , a, b, c
#define ARGUMENTS_4 , a, b, c, d
#define ARGUMENTS_5 , a, b, c, d, e
#define ARGUMENTS_6 , a, b, c, d, e, f

// The head of a definition of `name`, whose body has ARGUMENTS_##arity.
#define INTERPOSER(name, arity)                                                                  \
    extern "C" PINMALLOC_EXPORT SIGNATURE(name)::Result name(PARAMETERS_##arity(name)) noexcept( \
        SIGNATURE(name)::is_noexcept)
