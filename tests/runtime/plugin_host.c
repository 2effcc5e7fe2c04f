/* plugin_host PLUGIN...: a C program that runs each, unloads them all, and lives on. */
#include <dlfcn.h>
#include <err.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void run_each(char** paths) {
    if (*paths == NULL) return;
    void* plugin = dlopen(*paths, RTLD_NOW);
    if (plugin == NULL) errx(2, "%s", dlerror());
    int (*run)(void) = dlsym(plugin, "run");
    if (run() != 0) errx(1, "%s has failed", *paths);
    run_each(paths + 1);
    dlclose(plugin);
}

int main(int argc, char** argv) {
    if (argc < 2) errx(2, "name a plug-in");
    run_each(argv + 1);
    munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    if (fork() == 0) _exit(0);
    int status = 1;
    wait(&status);
    return status != 0;
}
