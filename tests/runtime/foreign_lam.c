/* An MPI with LAM's three functions and no allocator, like LAM built for an external one. */
#include <pinmalloc/malloc_wrapper.h>

static lam_memory_unpin_t* volatile slot;

void lam_register_free_handler_init(void) {}

int lam_register_free_handler(lam_memory_unpin_t* func) {
    slot = func;
    return 0;
}

void lam_handle_free(void* buf, size_t length) {
    if (slot != NULL) slot(buf, length);
}

/* Its transport registers from within the library. */
int transport_open(lam_memory_unpin_t* handler) { return lam_register_free_handler(handler); }
