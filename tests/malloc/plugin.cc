// A C++ plug-in, for a program that has no C++ run time of its own.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <new>

namespace {

int handler_calls = 0;
volatile std::size_t impossible = PTRDIFF_MAX / 2;
thread_local volatile char storage[1 << 20];

void throw_on_third_call() {
    if (++handler_calls % 3 == 0) throw std::bad_alloc();
}

template <typename... Form>
void try_new(const char* name, Form... form) {
    try {
        printf("%s: %p", name, operator new(impossible, form...));
    } catch (const std::bad_alloc&) {
        printf("%s: bad_alloc", name);
    }
    printf(" after %d calls of the new-handler\n", handler_calls);
}

}  // namespace

extern "C" void fail_to_allocate() {
    for (const std::new_handler handler : {std::new_handler{}, &throw_on_third_call}) {
        std::set_new_handler(handler);
        try_new("plain");
        try_new("aligned", std::align_val_t{64});
        try_new("nothrow", std::nothrow);
        try_new("aligned nothrow", std::align_val_t{64}, std::nothrow);
    }
    std::set_new_handler(nullptr);
}

extern "C" void use_thread_storage() { storage[0] = storage[1]; }

extern "C" void free_from_here(void* block) {
    free(block);
    asm volatile("");  // Not a tail call.
}
