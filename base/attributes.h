#pragma once

// A definition that leaves its library. It must also stand in an exports.txt.
#define PINMALLOC_EXPORT __attribute__((visibility("default")))

// The same for one that a program may define itself, in a static link too.
#define PINMALLOC_REPLACEABLE PINMALLOC_EXPORT __attribute__((weak))

// A second name for a C function of the same file. gcc wants its attributes repeated.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#if __has_attribute(copy)
#define PINMALLOC_HIDDEN_ALIAS(name, target) \
    decltype(target) name __attribute__((alias(#target), copy(target)))
#else
#define PINMALLOC_HIDDEN_ALIAS(name, target) decltype(target) name __attribute__((alias(#target)))
#endif
#define PINMALLOC_ALIAS(name, target) PINMALLOC_EXPORT PINMALLOC_HIDDEN_ALIAS(name, target)
// NOLINTEND(bugprone-macro-parentheses)

// The other TLS models may call malloc. Use sparingly: dlopen has little room for this one.
#define PINMALLOC_THREAD_LOCAL constinit thread_local __attribute__((tls_model("initial-exec")))

#if defined(__SANITIZE_THREAD__)
#define PINMALLOC_THREAD_SANITIZER 1
#elif defined(__has_feature)
#define PINMALLOC_THREAD_SANITIZER __has_feature(thread_sanitizer)
#endif
