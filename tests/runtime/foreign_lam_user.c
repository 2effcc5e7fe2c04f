/* Succeeds if the transport's handler hears once of a block's release. */
#include <malloc.h>
#include <pinmalloc/malloc_wrapper.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

int transport_open(lam_memory_unpin_t* handler);

enum { block_size = 32 << 20 };

static volatile uintptr_t watched;
static volatile int reports;

/* Without PIE, this makes the program's PLT entry the function's address for everyone. */
lam_memory_unpin_t* volatile address_taken;

static void handler(void* buf, size_t length) {
    if (watched - (uintptr_t)buf < length) ++reports;
}

int main(void) {
    address_taken = lam_handle_free;
    if (transport_open(handler) != 0) return 2;
    char* block = malloc(block_size);
    memset(block, 1, block_size);
    watched = (uintptr_t)block + block_size / 2;
    free(block);
    malloc_trim(0);
    printf("%d reports\n", reports);
    return reports == 1 ? 0 : 1;
}
