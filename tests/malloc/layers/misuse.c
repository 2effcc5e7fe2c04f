/* misuse CASE SIZE: makes one mistake with a block of that size, after printing its address. */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t size;
static char* volatile block;
static char* early_block;

static void churn(size_t bytes) {
    for (size_t done = 0; done < bytes; done += size) free(malloc(size));
}

static void* free_it(void* unused) {
    free(block);
    return unused;
}

static void twice(void) {
    void* other = malloc(size);
    free(block);
    free(other);
    if (malloc(size) != NULL) free(block);
}

static void twice_across_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, free_it, NULL);
    pthread_join(thread, NULL);
    free(block);
}

static void twice_long_apart(void) {
    free(block);
    churn(12 << 20);
    malloc_trim(0);
    free(block);
}

static void realloc_freed(void) {
    free(block);
    block = realloc(block, size);
}

static void free_moved(void) {
    if (realloc(block, 4 * size + 100) != NULL) free(block);
}

static void inside(void) { free(block + size / 2); }

static void never_allocated(void) {
    char* next = malloc(size);
    free(next + (next - block));
}

static void write_then_allocate(void) {
    free(block);
    block[size / 2 % 1000] = 1;
    block = malloc(size);
    _exit(0);
}

static void write_then_churn(void) {
    free(block);
    block[size - 1] = 1;
    churn(12 << 20);
    _exit(0);
}

static void write_then_exit(void) {
    free(block);
    block[size - 1] = 1;
}

static void overwrite_link(void) {
    free(block);
    *(volatile long*)block = 0x12345678;
    block = malloc(size);
    _exit(0);
}

static void overflow_into_free_block(void) {
    char* next = malloc(size);
    memset(next, 'x', next - block + 8);
    for (int i = 0; i < 2; ++i) block = malloc(size);
}

static void overrun(void) {
    block[size] = 0;
    free(block);
}

static void overrun_then_grow(void) {
    block[size] = 'x';
    block = realloc(block, 2 * size + 1);
}

static void overrun_after_shrinking(void) {
    block = realloc(block, --size);
    overrun();
}

static void overrun_after_growing(void) {
    block = realloc(block, size += size / 8);
    overrun();
}

static void overrun_far(void) {
    memset(block, 'x', size + 16);
    free(block);
}

static void fill_usable(void) {
    for (int i = 0; i < 40; ++i) {
        memset(block, 'x', malloc_usable_size(block));
        block = realloc(block, i % 8 == 7 ? (size /= 2) + 1 : (size += size / 9 + 1));
    }
    free(block);
}

static void sound(void) {
    void* aligned = NULL;
    free(reallocarray(block, 3, size));
    free(posix_memalign(&aligned, 64, size) == 0 ? aligned : NULL);
    free(aligned_alloc(64, size));
    free(valloc(size));
    free(calloc(1, 777));
}

static void early_once(void) { free(realloc(early_block, 5000)); }

static void early_twice(void) {
    void* other = malloc(64);
    block = early_block;
    free(block);
    free(other);
    free(block);
}

/* Runs before libc has set up the environment, and so before the mode can begin. */
static void allocate_early(int argc, char** argv) {
    if (argc > 1 && strncmp(argv[1], "early", 5) == 0) early_block = malloc(64);
}
__attribute__((section(".preinit_array"), used)) static void (*early)(int, char**) = allocate_early;

#define CASE(name) \
    { #name, name }
static const struct {
    const char* name;
    void (*run)(void);
} cases[] = {CASE(twice),
             CASE(twice_across_threads),
             CASE(twice_long_apart),
             CASE(realloc_freed),
             CASE(free_moved),
             CASE(inside),
             CASE(never_allocated),
             CASE(write_then_allocate),
             CASE(write_then_churn),
             CASE(write_then_exit),
             CASE(overwrite_link),
             CASE(overflow_into_free_block),
             CASE(early_once),
             CASE(early_twice),
             CASE(sound),
             CASE(overrun),
             CASE(overrun_then_grow),
             CASE(overrun_after_shrinking),
             CASE(overrun_after_growing),
             CASE(overrun_far),
             CASE(fill_usable)};

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    size = strtoul(argv[2], NULL, 0);
    block = malloc(size);
    printf("%p\n", (void*)(early_block != NULL ? early_block : block));
    fflush(stdout);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; ++i) {
        if (strcmp(argv[1], cases[i].name) != 0) continue;
        cases[i].run();
        return 0;
    }
    return 2;
}
