/* Open MPI's own cache, through windows. A buffer is exposed twice, and once more after a release
 * that Open MPI's hooks do not see. With an argument, its second half is then exposed, on that same
 * registration, while the first is unmapped. A heap does the like when it cuts two blocks from a
 * freed buffer, and releases one. */
#include <mpi.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { size = 1 << 20, half = size / 2 };

static MPI_Win expose(char* bytes, int length) {
    MPI_Win window;
    MPI_Win_create(memset(bytes, 1, length), length, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    return window;
}

static void expose_for_a_moment(char* buffer) {
    MPI_Win window = expose(buffer, size);
    MPI_Win_free(&window);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    char* buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expose_for_a_moment(buffer);
    expose_for_a_moment(buffer);
    syscall(SYS_madvise, buffer, size, MADV_DONTNEED);
    expose_for_a_moment(buffer);
    if (argc > 1) {
        MPI_Win window = expose(buffer + half, half);
        munmap(buffer, half);
        MPI_Win_free(&window);
    }
    return MPI_Finalize();
}
