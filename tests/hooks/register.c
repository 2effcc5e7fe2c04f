/* register LIBRARY [UCX]: prints the coverage that the self-test has proved, or why registration
 * fails. UCX is started in between. */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void handler(void* address, size_t length) { (void)address, (void)length; }

static void ignore(void) {}

static void start_ucx(const char* path) {
    enum { vm_unmapped = 1 << 17, vm_mapped = 1 << 16 };
    void (*volatile unpatched_free)(void*) = free;
    void* ucx = dlopen(path, RTLD_NOW);
    if (ucx == NULL) errx(2, "cannot load UCX");
    char (*set_handler)(int, int, void (*)(void), void*) = dlsym(ucx, "ucm_set_event_handler");
    if (set_handler(vm_unmapped | vm_mapped, 0, ignore, NULL) != 0) errx(2, "UCX has refused");
    /* As the constructor of a library does, which runs before UCX patches its calls. */
    unpatched_free(strdup(path));
}

int main(int argc, char** argv) {
    void* library = argc >= 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (library == NULL) errx(2, "cannot load the library");
    int (*register_handler)(void (*)(void*, size_t)) = dlsym(library, "lam_register_free_handler");
    unsigned (*coverage)(void) = dlsym(library, "pinmalloc_coverage");
    int (*self_test)(unsigned) = dlsym(library, "pinmalloc_self_test");
    const char* (*last_error)(void) = dlsym(library, "pinmalloc_last_error");

    if (register_handler(handler) != 0) return printf("refused: %s\n", last_error()) < 0;
    if (argc > 2) start_ucx(argv[2]);
    if (self_test(coverage()) != 0) errx(1, "%s", last_error());
    return printf("proved %#x\n", coverage()) < 0;
}
