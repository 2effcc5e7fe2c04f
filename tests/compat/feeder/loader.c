/* loader LIBRARY...: loads each, releases a page in a way that no stack's own hooks see, and prints
 * for each stand-in whether it has heard. Real stacks are only loaded. Then it unloads them all,
 * and releases again. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { most = 8 };

static void release(void) {
    syscall(SYS_munmap, mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

int main(int argc, char** argv) {
    void* libraries[most];
    if (argc > most) return 2;
    for (int i = 1; i < argc; ++i) {
        libraries[i] = dlopen(argv[i], RTLD_NOW);
        if (libraries[i] == NULL) return puts(dlerror()), 2;
    }
    release();
    for (int i = 1; i < argc; ++i) {
        int (*count_events)(void) = NULL;
        *(void**)&count_events = dlsym(libraries[i], "count_events");
        if (count_events != NULL) puts(count_events() != 0 ? "heard" : "untouched");
    }
    for (int i = 1; i < argc; ++i) dlclose(libraries[i]);
    release();
    return 0;
}
