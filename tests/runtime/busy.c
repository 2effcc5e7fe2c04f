/* Takes each of the heap's slow paths, on several threads. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static _Atomic(void*) blocks[256];

static void* work(void* seed) {
    unsigned state = *(unsigned*)seed;
    for (int i = 0; i < 3000; ++i) {
        void* block = malloc((size_t)16 << (rand_r(&state) % 19));
        if (block == NULL) abort();
        free(atomic_exchange(&blocks[rand_r(&state) % 256], block));
    }
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    unsigned seeds[4] = {1, 2, 3, 4};
    for (size_t i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, work, &seeds[i]);
    for (size_t i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < 256; ++i) free(blocks[i]);
    malloc_trim(0);
    return 0;
}
