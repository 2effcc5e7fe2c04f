/* With -DLIBRARY: 32 MiB of code, and a dlsym whose answer pinmalloc must look at. Otherwise a
 * program that prints how many MiB that dlsym has made resident. */
#include <dlfcn.h>
#include <stdio.h>

#ifdef LIBRARY
__asm__(".pushsection .big, \"ax\"; .fill 32 << 20; .popsection");

void look_up(void** found) { *found = dlsym(RTLD_NEXT, "pthread_create"); }
#else
void look_up(void** found);

static long resident_mib(void) {
    long kib = 0;
    char line[256];
    FILE* status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) != NULL) (void)sscanf(line, "VmRSS: %ld", &kib);
    fclose(status);
    return kib / 1024;
}

int main(void) {
    void* found = NULL;
    const long before = resident_mib();
    look_up(&found);
    printf("%ld\n", resident_mib() - before);
    return found == NULL;
}
#endif
