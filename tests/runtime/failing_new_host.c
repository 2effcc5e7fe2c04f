/* failing_new_host PLUGIN...: a C program that loads and runs each. */
#include <dlfcn.h>
#include <err.h>
#include <stddef.h>

int main(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
        void* plugin = dlopen(argv[i], RTLD_NOW);
        if (plugin == NULL) errx(2, "%s", dlerror());
        int (*run)(void) = dlsym(plugin, "run");
        if (run() != 0) errx(1, "%s did not get its own new-handler and exception", argv[i]);
    }
    return 0;
}
