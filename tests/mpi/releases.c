/* Rank 0 sends a buffer twice, has its pages replaced, and sends it again: once for each way of
 * losing a page. Rank 1 prints whether the last message was stale, and whether the second was a hit
 * in the sender's cache. The argument is a plug-in with a large array called `buffer`. */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bench/mpi/registrations.h"

enum { size = 512 << 10, read_write = PROT_READ | PROT_WRITE, dontneed_locked = 24 };

static const char* plugin_path;
static void* plugin;
static int file;

static char* map(void* at, int flags, int descriptor) {
    if (descriptor < 0) flags |= MAP_PRIVATE | MAP_ANONYMOUS;
    void* pages = mmap(at, size, read_write, flags, descriptor, 0);
    if (pages == MAP_FAILED) MPI_Abort(MPI_COMM_WORLD, 2);
    return pages;
}

static char* anonymous(void) { return map(NULL, 0, -1); }
static char* from_heap(void) { return malloc(size); }
static char* in_file(void) {
    file = memfd_create("buffer", 0);
    return ftruncate(file, size) == 0 ? map(NULL, MAP_SHARED, file) : NULL;
}
static char* in_plugin(void) {
    plugin = dlopen(plugin_path, RTLD_NOW);
    return dlsym(plugin, "buffer");
}

/* Each returns the new buffer, which is at the old address wherever that can be arranged. */
static char* by_munmap(char* old) { return munmap(old, size), map(old, 0, -1); }
static char* by_mmap(char* old) { return map(old, MAP_FIXED, -1); }
static char* by_madvise(char* old) { return madvise(old, size, MADV_DONTNEED), old; }
static char* by_locked(char* old) { return madvise(old, size, dontneed_locked), old; }
static char* by_syscall(char* old) { return syscall(SYS_madvise, old, size, MADV_DONTNEED), old; }
/* UCX before 1.15 breaks MREMAP_FIXED in libc's function. */
static char* by_mremap(char* old) {
    return syscall(SYS_mremap, anonymous(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, old) != -1
               ? old
               : NULL;
}
static char* by_free(char* old) { return free(old), malloc_trim(0), from_heap(); }
static char* by_truncation(char* old) {
    return ftruncate(file, 0) == 0 && ftruncate(file, size) == 0 ? old : NULL;
}
static char* by_hole(char* old) {
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, size) == 0 ? old : NULL;
}
static char* by_dlclose(char* old) { return (void)old, dlclose(plugin), in_plugin(); }

static const struct {
    const char* name;
    char* (*make)(void);
    char* (*replace)(char* old);
} ways[] = {
    {"munmap", anonymous, by_munmap},   {"mmap", anonymous, by_mmap},
    {"madvise", anonymous, by_madvise}, {"madvise-locked", anonymous, by_locked},
    {"syscall", anonymous, by_syscall}, {"mremap-target", anonymous, by_mremap},
    {"free", from_heap, by_free},       {"ftruncate", in_file, by_truncation},
    {"hole-punch", in_file, by_hole},   {"dlclose", in_plugin, by_dlclose},
};

/* Returns how many registrations it took. */
static int send_filled(char* buffer, char value) {
    const long before = registrations();
    MPI_Ssend(memset(buffer, value, size), size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    return (int)(registrations() - before);
}

static int receives(char value) {
    static char buffer[size];
    MPI_Status status;
    MPI_Recv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
    return buffer[0] == value && memcmp(buffer, buffer + 1, size - 1) == 0;
}

static const char* const outcomes[] = {"miss", "hit", "never registered"};

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    plugin_path = argv[1];
    for (size_t i = 0; i < sizeof ways / sizeof *ways; ++i) {
        int outcome = 0;
        if (rank == 0) {
            char* buffer = ways[i].make();
            const int first = send_filled(buffer, 1);
            outcome = send_filled(buffer, 2) == 0 ? 1 + (first == 0) : 0;
            send_filled(ways[i].replace(buffer), 3);
            MPI_Send(&outcome, 1, MPI_INT, 1, 1, MPI_COMM_WORLD);
        } else {
            int right = 0;
            for (char value = 1; value <= 3; ++value) right += receives(value);
            MPI_Status status;
            MPI_Recv(&outcome, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &status);
            printf("%s: %s, %s\n", ways[i].name, right == 3 ? "right" : "stale", outcomes[outcome]);
        }
    }
    return MPI_Finalize();
}
