/* Says whose functions a program gets, and whether it may register a handler. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const char* home_of(void* function) {
    Dl_info info;
    dladdr(function, &info);
    return strstr(info.dli_fname, "pinmalloc.so") != NULL ? "pinmalloc" : "other";
}

static void handler(void* address, size_t length) { (void)address, (void)length; }

int main(void) {
    printf("bound: %s %s\n", home_of(malloc), home_of(munmap));
    printf("looked up: %s %s\n", home_of(dlsym(RTLD_DEFAULT, "free")),
           home_of(dlsym(RTLD_DEFAULT, "madvise")));

    int (*subscribe)(void (*)(void*, size_t)) = dlsym(RTLD_DEFAULT, "lam_register_free_handler");
    const char* (*last_error)(void) = dlsym(RTLD_DEFAULT, "pinmalloc_last_error");
    printf("handler: %s\n", subscribe(handler) == 0 ? "taken" : last_error());
    return 0;
}
