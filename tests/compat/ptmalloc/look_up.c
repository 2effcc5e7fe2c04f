/* look_up ROAD VERSION: a search that begins behind pinmalloc must find pinmalloc's functions.
 * VERSION is that of glibc's malloc. With -DLIBRARY this is a library that needs libc. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LIBRARY
void next_of(const char* name, void** found) { *found = dlsym(RTLD_NEXT, name); }
#else
static void* find(const char* road, const char* version, const char* name) {
    void* libc = dlopen("libc.so.6", RTLD_NOW);
    void* library = dlopen("./behind.so", RTLD_NOW);
    void* found = NULL;
    if (strcmp(road, "libc") == 0) found = dlsym(libc, name);
    if (strcmp(road, "dependent") == 0) found = dlsym(library, name);
    if (strcmp(road, "next") == 0)
        ((void (*)(const char*, void**))dlsym(library, "next_of"))(name, &found);
    if (strcmp(road, "version") == 0) found = dlvsym(RTLD_DEFAULT, name, version);
    if (strcmp(road, "detour") == 0) {
        void* (*libcs_dlsym)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", version);
        found = libcs_dlsym(libc, name);
    }
    return found;
}

int main(int argc, char** argv) {
    static const char* const names[] = {
        "malloc", "calloc",   "realloc",     "free",    "memalign",           "posix_memalign",
        "valloc", "mallinfo", "malloc_trim", "mallopt", "malloc_usable_size", "__libc_free"};
    int wrong = argc != 3;
    for (size_t i = 0; i < sizeof names / sizeof *names && !wrong; ++i) {
        wrong = find(argv[1], argv[2], names[i]) != dlsym(RTLD_DEFAULT, names[i]);
        if (wrong) printf("%s is another allocator's\n", names[i]);
    }
    free(malloc(1)); /* For the archive. */
    return wrong;
}
#endif
