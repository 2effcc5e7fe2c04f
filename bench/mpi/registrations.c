/* Stands in front of libibverbs, to count what an MPI asks of it. */
#include "bench/mpi/registrations.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

static _Atomic long count;

long registrations(void) { return count; }

/* The MPI loads libibverbs privately, where RTLD_NEXT does not look. */
void* ibv_reg_mr_iova2(void* domain, void* address, size_t length, uint64_t iova, unsigned access) {
    void* (*real)(void*, void*, size_t, uint64_t, unsigned) = NULL;
    *(void**)&real = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), __func__);
    ++count;
    return real(domain, address, length, iova, access);
}

void* ibv_reg_mr(void* domain, void* address, size_t length, int access) {
    return ibv_reg_mr_iova2(domain, address, length, (uintptr_t)address, (unsigned)access);
}
