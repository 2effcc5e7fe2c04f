/* deep_host CASE PLUGIN: passes blocks to and from a plug-in that has glibc's malloc in its sight.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pinmalloc/pinmalloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : (puts("not true: " #condition), exit(1)))

static void* plugin;
static char* volatile watched;
static atomic_int heard;

static void hear(void* address, size_t length, void* context) {
    (void)context;
    if ((size_t)(watched - (char*)address) < length && *watched == 7) ++heard;
}

static void exchange_blocks(void) {
    void* (*plugin_malloc)(size_t) = dlsym(plugin, "plugin_malloc");
    void* (*plugin_realloc)(void*, size_t) = dlsym(plugin, "plugin_realloc");
    void (*plugin_free)(void*) = dlsym(plugin, "plugin_free");
    void** early = dlsym(plugin, "early_blocks");
    for (size_t size = 8; size < 8 << 20; size *= 5) {
        plugin_free(malloc(size));
        free(plugin_realloc(malloc(size), 2 * size));
        free(realloc(plugin_malloc(size), 2 * size));
    }
    for (int i = 0; i < 4; ++i) plugin_free(early[i]);
}

static void free_early_blocks(void) {
    char** early = dlsym(plugin, "early_blocks");
    EXPECT(pinmalloc_subscribe(hear, NULL, NULL) == 0);
    watched = early[3] + (1 << 20);
    for (int i = 0; i < 4; ++i) free(early[i]);
    malloc_trim(0);
    EXPECT(heard == 1);
}

static void keep_or_trim(int keeps) {
    int (*plugin_trim)(void) = dlsym(plugin, "plugin_trim");
    EXPECT(pinmalloc_subscribe(hear, NULL, NULL) == 0);
    const size_t size = keeps ? 1 << 30 : 1 << 20;
    char* block = malloc(size);
    *(watched = block + size / 2) = 7;
    free(block);
    if (!keeps) plugin_trim();
    EXPECT(heard == !keeps);
}

static void* refuse(size_t size, const void* caller) {
    (void)size, (void)caller;
    return NULL;
}

/* A hook that no object refers to is heeded only if the fast paths are guarded in vain. */
static void set_hook_by_name(void) {
    *(void* volatile*)dlsym(RTLD_DEFAULT, "__malloc_hook") = refuse;
    EXPECT(malloc(1 << 20) != NULL);
}

int main(int argc, char** argv) {
    EXPECT(argc == 3);
    const char* name = argv[1];
    if (strcmp(name, "hooks") == 0) {
        return ((int (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "use_hooks"))();
    }
    const int flags = RTLD_DEEPBIND | (strcmp(name, "lazy") == 0 ? RTLD_LAZY : RTLD_NOW);
    const int by_dlmopen = strcmp(name, "dlmopen") == 0;
    plugin = by_dlmopen ? dlmopen(LM_ID_BASE, argv[2], flags) : dlopen(argv[2], flags);
    EXPECT(plugin != NULL);
    if (strcmp(name, "exchange") == 0 || strcmp(name, "lazy") == 0 || by_dlmopen) exchange_blocks();
    if (strcmp(name, "early") == 0) free_early_blocks();
    if (strcmp(name, "tune") == 0) keep_or_trim(getenv("KEEP_PAGES") != NULL);
    if (strcmp(name, "no_hooks") == 0) set_hook_by_name();
    return 0;
}
