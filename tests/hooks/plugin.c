/* Built in several ways, which bind its references differently. */
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

char plugin_buffer[1 << 18];
pid_t (*plugin_pointer)(void) = getpgrp;

#ifdef WRAPS_MUNMAP
int munmap(void* address, size_t length) {
    int (*next)(void*, size_t);
    *(void**)&next = dlsym(RTLD_NEXT, "munmap");
    return next(address, length);
}
#endif

/* The loader keeps the object until the calling thread has ended. */
int __cxa_thread_atexit_impl(void (*destructor)(void*), void* argument, void* object);
static void nothing(void* unused) { (void)unused; }
void plugin_outlive_dlclose(void) { __cxa_thread_atexit_impl(nothing, NULL, plugin_buffer); }

int plugin_munmap(void* address, size_t length) { return munmap(address, length); }
pid_t plugin_getppid(void) { return getppid(); }

/* Not a tail call, so the loader sees this object as the caller. */
int plugin_can_open(const char* name) { return dlopen(name, RTLD_LAZY) != NULL; }
void* plugin_find(const char* name) {
    void* volatile found = dlsym(dlopen("libc.so.6", RTLD_LAZY), name);
    return found;
}
