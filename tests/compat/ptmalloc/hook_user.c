/* Uses the hooks as glibc's old manual shows, and checks what they hear. With -DOLD_GLIBC=version
 * it binds to them as a binary built against an old glibc does. It is also built as a plug-in. */
#include <dlfcn.h>
#include <malloc.h>
#include <pinmalloc/ptmalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef OLD_GLIBC
#define BIND(name) __asm__(".symver " #name "," #name "@" OLD_GLIBC)
BIND(__malloc_hook);
BIND(__realloc_hook);
BIND(__memalign_hook);
BIND(__free_hook);
BIND(cfree);
#endif

#define EXPECT(condition) ((condition) ? (void)0 : (puts("not true: " #condition), exit(1)))

static volatile size_t heard_size, heard_alignment, live_blocks, calls;
static const void* volatile heard_caller;

static void set_hooks(int on);

static void* counted(void* block, size_t size, const void* caller) {
    heard_size = size;
    heard_caller = caller;
    live_blocks += block != NULL;
    ++calls;
    set_hooks(1);
    return block;
}

static void* on_malloc(size_t size, const void* caller) {
    set_hooks(0);
    return counted(memset(malloc(size), 1, size), size, caller);
}

static void* on_realloc(void* block, size_t size, const void* caller) {
    set_hooks(0);
    --live_blocks;
    return counted(realloc(block, size), size, caller);
}

static void* on_memalign(size_t alignment, size_t size, const void* caller) {
    set_hooks(0);
    heard_alignment = alignment;
    return counted(memalign(alignment, size), size, caller);
}

static void on_free(void* block, const void* caller) {
    set_hooks(0);
    --live_blocks;
    free(block);
    counted(NULL, 0, caller);
}

static void set_hooks(int on) {
    __malloc_hook = on ? on_malloc : NULL;
    __realloc_hook = on ? on_realloc : NULL;
    __memalign_hook = on ? on_memalign : NULL;
    __free_hook = on ? on_free : NULL;
}

#ifdef FROM_THE_START
static size_t in_use_at_first = 1;

static void initialize(void) {
    in_use_at_first = mallinfo2().uordblks;
    set_hooks(1);
}

void (*__MALLOC_HOOK_VOLATILE __malloc_initialize_hook)(void) = initialize;
#endif

/* Each hook is set alone, when the thread's bins could serve the call. */
static void use_each_alone(void) {
    const size_t calls_before = calls;
    void* block = malloc(128);
    free(memalign(128, 128));
    __malloc_hook = on_malloc;
    void* plain = malloc(128);
    set_hooks(0);
    __free_hook = on_free;
    free(plain);
    set_hooks(0);
    __memalign_hook = on_memalign;
    void* aligned = memalign(128, 128);
    set_hooks(0);
    __realloc_hook = on_realloc;
    block = realloc(block, 127);
    set_hooks(0);
    free(aligned);
    free(block);
    EXPECT(calls == calls_before + 4);
}

int use_hooks(void) {
#ifdef FROM_THE_START
    EXPECT(in_use_at_first == 0);
#else
    free(malloc(100));
    set_hooks(1);
#endif
    const size_t live_before = live_blocks;
    const size_t calls_before = calls;
    char* block = malloc(100);
    EXPECT(heard_size == 100 && (size_t)heard_caller - (size_t)use_hooks < 4096);
    block = realloc(block, 5000);
    EXPECT(heard_size == 5000 && block[99] == 1);
    char* zeroed = calloc(3, 50);
    EXPECT(heard_size == 150 && zeroed[149] == 0);
    void* aligned = NULL;
    EXPECT(posix_memalign(&aligned, 256, 70) == 0 && heard_alignment == 256 && heard_size == 70);
    char* copy = strdup("by libc");
    EXPECT(heard_size == 8 && live_blocks == live_before + 4);
    free(block);
    free(zeroed);
    free(aligned);
    cfree(copy);
    EXPECT(live_blocks == live_before && calls == calls_before + 9);
    set_hooks(0);
    use_each_alone();
    return 0;
}

#ifndef PLUGIN
int main(void) { return use_hooks(); }
#endif
