/* Prints what the environment has done to the heap. Uses all of <malloc.h>, for the static links.
 */
#include <malloc.h>
#include <pinmalloc/pinmalloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void* __libc_malloc(size_t size);
int __libc_mallopt(int parameter, int value);

static const size_t one_off = 256 << 20;
static atomic_int reports;

static void count(void* address, size_t length, void* context) {
    (void)address, (void)length, (void)context;
    ++reports;
}

static int releases(size_t size) {
    const int before = reports;
    free(malloc(size));
    return reports > before;
}

static int works_with_no_descriptor(void) {
    int status = 1;
    if (fork() == 0) {
        closefrom(0);
        const int released = releases(one_off);
        _exit(!released || dup(0) != -1 || dup(3) != -1);
    }
    wait(&status);
    return status == 0;
}

int main(int argc, char** argv) {
    if (pinmalloc_subscribe(count, NULL, NULL) != 0) return 1;
    if (argc == 1) {
        const volatile unsigned char* fresh = __libc_malloc(40000);
        printf("releases=%d fill=%d\n", releases(one_off), fresh[20000]);
        return 0;
    }
    if (strcmp(argv[1], "keeps") == 0) return releases(strtoul(argv[2], NULL, 10) << 20);
    if (strcmp(argv[1], "releases") == 0) return !releases(strtoul(argv[2], NULL, 10) << 20);
    if (strcmp(argv[1], "closed") == 0) return !works_with_no_descriptor();
    mallopt(M_TRIM_THRESHOLD, 0);
    __libc_mallopt(M_ARENA_MAX, 1);
    malloc_stats();
    malloc_trim(malloc_usable_size(pvalloc(mallinfo2().smblks)));
    return !releases(one_off) || malloc_info(0, stdout);
}
