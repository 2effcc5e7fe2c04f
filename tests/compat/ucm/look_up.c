/* look_up LIBRARY...: loads each library in turn and sets a handler through it, by dlsym. Succeeds
 * if each handler then hears of a munmap, and pinmalloc's also of a large free and of sbrk. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>
#include <unistd.h>

enum { most_libraries = 4, size = 256 << 20, only_pinmalloc = UCM_EVENT_SBRK };

static char* volatile watched;
static int wanted[most_libraries];
static volatile int heard[most_libraries];

static int ucx_relocates(void) {
    const char* mode = getenv("UCX_MEM_MMAP_HOOK_MODE");
    return mode != NULL && strcmp(mode, "reloc") == 0;
}

static void note(ucm_event_type_t type, ucm_event_t* event, void* argument) {
    const char* begin = event->vm_unmapped.address;
    /* In `reloc` mode a newer UCX takes sbrk for itself, and makes a brk of it. */
    if (type == UCM_EVENT_BRK && ucx_relocates()) type = UCM_EVENT_SBRK;
    if (type != UCM_EVENT_VM_UNMAPPED ||
        (begin <= watched && watched < begin + event->vm_unmapped.size)) {
        *(volatile int*)argument |= (int)type;
    }
}

static void expect(int events, const char* what) {
    for (int i = 0; i < most_libraries; ++i) {
        if ((wanted[i] & events) == events && (heard[i] & events) != events) {
            fprintf(stderr, "library %d missed %s: it heard %#x\n", i + 1, what, heard[i]);
            exit(EXIT_FAILURE);
        }
        heard[i] = 0;
    }
}

static int is_resident(char* address) {
    unsigned char state = 0;
    return mincore(address - (uintptr_t)address % getpagesize(), 1, &state) == 0 && (state & 1);
}

int main(int argc, char** argv) {
    const int count = argc - 1;
    char* block = malloc(size);
    for (int i = 0; i < count && i < most_libraries; ++i) {
        void* library = dlopen(argv[i + 1], RTLD_NOW);
        wanted[i] = UCM_EVENT_MUNMAP | UCM_EVENT_VM_UNMAPPED;
        if (strstr(argv[i + 1], "pinmalloc") != NULL) wanted[i] |= only_pinmalloc;
        __typeof__(ucm_set_event_handler)* set = NULL;
        if (library != NULL) *(void**)&set = dlsym(library, "ucm_set_event_handler");
        const int events = wanted[i] | ((wanted[i] & UCM_EVENT_SBRK) != 0 ? UCM_EVENT_BRK : 0);
        if (set == NULL || set(events, 0, note, (void*)&heard[i]) != UCS_OK) {
            const char* (*why)(void) = NULL;
            if (library != NULL) *(void**)&why = dlsym(library, "pinmalloc_last_error");
            printf("%s refused: %s\n", argv[i + 1], why != NULL ? why() : "");
            exit(2);
        }
    }

    watched = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(0, "nothing");
    munmap(watched, size);
    expect(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MUNMAP, "munmap");
    watched = block + size / 2;
    *watched = 1;
    free(block);
    sbrk(1);
    /* In `reloc` mode UCX takes free too, and keeps a block that is not its own. */
    expect(is_resident(watched) ? 0 : UCM_EVENT_VM_UNMAPPED | only_pinmalloc, "free");
    watched = (char*)sbrk(size) + size / 2;
    sbrk(-size);
    expect(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_SBRK, "sbrk");
    return 0;
}
