/* Two ranks that allocate their message buffers as solvers do: anew in every step. Rank 0 prints a
 * line for each pattern: its name, the seconds, and both ranks' page faults and registrations.
 *
 *   solver [DIVISOR]      runs that fraction of the steps */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "bench/mpi/registrations.h"

enum { kib = 1024 / sizeof(double), mib = 1024 * kib };

static int rank;

static double* allocate(size_t count) {
    double* values = malloc(count * sizeof *values);
    if (values == NULL) MPI_Abort(MPI_COMM_WORLD, 2);
    return values;
}

static double* pack(size_t count, int step) {
    double* values = allocate(count);
    for (size_t i = 0; i < count; ++i) values[i] = step + rank;
    return values;
}

static void unpack(double* values, size_t count, int step) {
    size_t wrong = 0;
    for (size_t i = 0; i < count; ++i) wrong += values[i] != step + 1 - rank;
    free(values);
    if (wrong == 0) return;
    fprintf(stderr, "%zu values of step %d arrived wrong\n", wrong, step);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Passes up to six messages each way, all at once. */
static void exchange(const size_t* counts, int messages, int step) {
    double* out[6];
    double* in[6];
    MPI_Request requests[12];
    MPI_Status statuses[12];
    for (int i = 0; i < messages; ++i) {
        const int count = (int)counts[i];
        in[i] = allocate(counts[i]);
        out[i] = pack(counts[i], step);
        MPI_Irecv(in[i], count, MPI_DOUBLE, 1 - rank, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Isend(out[i], count, MPI_DOUBLE, 1 - rank, i, MPI_COMM_WORLD, &requests[messages + i]);
    }
    MPI_Waitall(2 * messages, requests, statuses);
    for (int i = 0; i < messages; ++i) {
        unpack(in[i], counts[i], step);
        free(out[i]);
    }
}

/* A stencil code sends the six faces of its box. */
static void halo(int step) {
    const size_t faces[] = {160UL * kib, 160UL * kib, 240UL * kib,
                            240UL * kib, 384UL * kib, 384UL * kib};
    exchange(faces, 6, step);
}

/* A particle code sends those that have left its domain: another number each time. */
static void particles(int step) {
    const size_t count = 64UL * kib + (size_t)step * 2654435761U % (4UL * mib);
    exchange(&count, 1, step);
}

/* A spectral code transposes its whole field. */
static void transpose(int step) {
    const size_t count = 36UL * mib;
    exchange(&count, 1, step);
}

static long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static void measure(const char* name, void (*take_step)(int), long steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    long counts[] = {page_faults(), registrations()};
    const double start = MPI_Wtime();
    for (int step = 0; step < steps; ++step) take_step(step);
    MPI_Barrier(MPI_COMM_WORLD);
    const double seconds = MPI_Wtime() - start;

    counts[0] = page_faults() - counts[0];
    counts[1] = registrations() - counts[1];
    long totals[2];
    MPI_Reduce(counts, totals, 2, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%s %f %ld %ld\n", name, seconds, totals[0], totals[1]);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const long divisor = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    Dl_info allocator;
    if (divisor < 1 || dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) == 0) return 2;
    if (rank == 0) printf("malloc %s\n", allocator.dli_fname);

    measure("halo", halo, 160 / divisor);
    measure("particles", particles, 120 / divisor);
    measure("transpose", transpose, 8 / divisor);
    return MPI_Finalize();
}
