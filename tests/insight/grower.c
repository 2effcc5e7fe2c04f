/* grower MIB [kill]: touches that much in small blocks, frees them, and exits or is killed. It
 * fails if the C interface gives another peak. */
#include <pinmalloc/pinmalloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
    const size_t bytes = strtoul(argv[1], NULL, 10) << 20;
    void* newest = NULL;
    for (size_t held = 0; held < bytes; held += 1024) {
        void** block = memset(malloc(1024), 1, 1024);
        *block = newest;
        newest = block;
    }
    while (newest != NULL) {
        void* older = *(void**)newest;
        free(newest);
        newest = older;
    }
    if (argc > 2) raise(SIGKILL);
    return pinmalloc_counter(PINMALLOC_PEAK_USED_BYTES) < bytes - bytes / 10 ||
           pinmalloc_counter(PINMALLOC_PEAK_USED_BYTES) > bytes + bytes / 10 + (1 << 20) ||
           pinmalloc_counter(PINMALLOC_PEAK_RSS_BYTES) < bytes - bytes / 10;
}
