/* Stands in for a stack of the version that -DUCX, -DFABRIC=... or -DOPEN_MPI=... gives. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static volatile int events;

int count_events(void) { return events; }

/* Not a tail call, which would leave no trace of this library. */
int free_and_count(void* block) {
    free(block);
    return events;
}

#ifdef UCX
void ucm_set_event_handler(void) {}
void ucm_vm_munmap(void* address, size_t length) { ++events; }
#endif

#ifdef FABRIC
uint32_t fi_version(void) { return FABRIC; }
int fi_open(void) { return --events; }
#endif

#ifdef OPEN_MPI
const char opal_version_string[] = OPEN_MPI;
#ifdef INTERVAL_TREE
void opal_interval_tree_insert(void) {}
#endif
void opal_mem_hooks_release_hook(void* address, size_t length, _Bool from_malloc) { ++events; }
#endif

/* Looks for the function to patch as Open MPI does, and counts an event if that is libc's. */
#ifdef PATCHER
__attribute__((constructor)) void opal_init_util(void) {
    void* found = dlsym(RTLD_NEXT, "munmap");
    Dl_info place;
    if (dladdr(found != NULL ? found : dlsym(RTLD_DEFAULT, "munmap"), &place) != 0)
        events += strstr(place.dli_fname, "/libc") != NULL;
}
#endif
