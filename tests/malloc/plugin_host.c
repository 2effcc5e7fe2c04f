/* plugin_host now|deep PLUGIN [LIBRARY]: runs a plug-in, as Python would after it has loaded the
 * library for another. Prints how often its own dl_iterate_phdr was called. */
#include <dlfcn.h>
#include <err.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int walks;

int dl_iterate_phdr(int (*visit)(struct dl_phdr_info*, size_t, void*), void* context) {
    static __typeof__(dl_iterate_phdr)* next;
    if (next == NULL) next = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    ++walks;
    return next(visit, context);
}

static void* load(const char* path, int flags) {
    void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL | flags);
    if (handle == NULL) errx(1, "%s", dlerror());
    return handle;
}

int main(int argc, char** argv) {
    if (argc < 3) errx(2, "give the binding and the plug-in");
    if (argc > 3) load(argv[3], 0);
    void* plugin = load(argv[2], strcmp(argv[1], "deep") == 0 ? RTLD_DEEPBIND : 0);
    int (*run)(void) = dlsym(plugin, "run");
    const int status = run();
    printf("%d walks\n", walks);
    return status;
}
