/* deep_host CASE PLUGIN: passes blocks to and from a plug-in that has glibc's malloc in its sight.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pinmalloc/pinmalloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : (puts("not true: " #condition), exit(1)))

static void* plugin;
static int binding = RTLD_NOW;
static char* volatile watched;
static atomic_int heard;

static void* load(void* path) {
    plugin = dlopen(path, binding | RTLD_DEEPBIND);
    EXPECT(plugin != NULL);
    return NULL;
}

static void hear(void* address, size_t length, void* context) {
    (void)context;
    if ((size_t)(watched - (char*)address) < length && *watched == 7) ++heard;
}

static struct mallinfo2 glibc_figures(void) {
    void* libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
    return ((struct mallinfo2(*)(void))dlsym(libc, "mallinfo2"))();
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

static void hand_back(void) {
    char** early = dlsym(plugin, "early_blocks");
    const size_t* sizes = dlsym(plugin, "early_sizes");
    const struct mallinfo2 before = glibc_figures();
    EXPECT(pinmalloc_subscribe(hear, NULL, NULL) == 0);
    for (int i = 0; i < 4; ++i) EXPECT(malloc_usable_size(early[i]) - sizes[i] < 64 << 10);
    char* moved = realloc(early[0], 5000);
    EXPECT(moved[0] == 7 && moved[99] == 7);
    free(moved);

    /* Left to itself, glibc would now trim its arena, and nobody would hear. */
    free(early[1]);
    free(early[2]);
    EXPECT(glibc_figures().uordblks < before.uordblks - sizes[1] - sizes[2] + 4096);
    EXPECT(glibc_figures().arena >= before.arena && early[2][sizes[2] - 100] == 7);

    watched = early[3] + sizes[3] - 1;
    free(early[3]);
    EXPECT(heard == 1 && glibc_figures().hblks == before.hblks - 1);
}

static void hand_back_later(void) {
    char** early = dlsym(plugin, "early_blocks");
    EXPECT(pinmalloc_subscribe(hear, NULL, NULL) == 0);
    watched = early[3] + (1 << 20);
    pinmalloc_defer_begin();
    free(early[3]);
    pinmalloc_defer_end();
    EXPECT(heard == 0 && *watched == 7);
    free(early[0]);
    EXPECT(heard == 1 && glibc_figures().hblks == 0);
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

/* The memory begins as a block of glibc's does. */
static void free_forgery(size_t* words, size_t flags) {
    words[1] = 48 | flags;
    words[7] = 48 | 1;
    free(words + 2);
}

static void* refuse(size_t size, const void* caller) {
    (void)size, (void)caller;
    return NULL;
}

/* A hook that no object refers to is heeded only if the hook layer has been added in vain. */
static void set_hook_by_name(void) {
    *(void* volatile*)dlsym(RTLD_DEFAULT, "__malloc_hook") = refuse;
    EXPECT(malloc(1 << 20) != NULL);
}

int main(int argc, char** argv) {
    static _Alignas(16) size_t static_words[16];
    _Alignas(16) size_t stack_words[16] = {0};
    const char* name = argv[1];
    if (strcmp(name, "hooks") == 0) {
        return ((int (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "use_hooks"))();
    }
    if (strcmp(name, "lazy") == 0) binding = RTLD_LAZY;
    if (strcmp(name, "thread") == 0) { /* glibc gives a second thread an arena of its own. */
        pthread_t thread;
        glibc_figures();
        pthread_create(&thread, NULL, load, argv[2]);
        pthread_join(thread, NULL);
    } else {
        load(argv[2]);
    }
    const size_t flags = argc > 3 ? strtoul(argv[3], NULL, 0) : 1;
    if (strcmp(name, "exchange") == 0 || strcmp(name, "lazy") == 0) exchange_blocks();
    if (strcmp(name, "back") == 0 || strcmp(name, "thread") == 0) hand_back();
    if (strcmp(name, "deferred") == 0) hand_back_later();
    if (strcmp(name, "tune") == 0) keep_or_trim(getenv("KEEP_PAGES") != NULL);
    if (strcmp(name, "no_hooks") == 0) set_hook_by_name();
    if (strcmp(name, "stack") == 0) free_forgery(stack_words, flags);
    if (strcmp(name, "static") == 0) free_forgery(static_words, flags);
    return 0;
}
