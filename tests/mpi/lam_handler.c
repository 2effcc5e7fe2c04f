/* Built with LAM/MPI's mpicc, this succeeds if its handler hears that a freed buffer goes. */
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* LAM installs no header for this. */
int lam_register_free_handler(void (*handler)(void* buf, size_t length));

static volatile uintptr_t watched;
static volatile int was_reported;

static void unpin(void* buf, size_t length) {
    if (watched - (uintptr_t)buf < length) was_reported = 1;
}

int main(void) {
    const size_t size = 8 << 20;
    if (lam_register_free_handler(unpin) != 0) {
        puts("the handler was refused");
        return 1;
    }

    char* buffer = malloc(size);
    if (buffer == NULL) abort();
    memset(buffer, 1, size);
    watched = (uintptr_t)buffer + size / 2;
    free(buffer);
    malloc_trim(0);

    if (!was_reported) puts("the release was not reported");
    return !was_reported;
}
