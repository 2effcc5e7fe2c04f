/* Uses UCX as an MPI does, and prints what it gets: a UCP context, and from a cache like UCP's a
 * hit, and then a miss after a release that UCX's own hooks do not see. It builds against every
 * version of UCX. With an argument, it loads that GPU driver first and frees device memory too. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <ucs/memory/rcache.h>
#include <unistd.h>

enum { size = 1 << 20, page = 4096 };

static int registrations;

static ucs_status_t pin(void* context, ucs_rcache_t* cache, void* argument,
                        ucs_rcache_region_t* region, uint16_t flags) {
    (void)context, (void)cache, (void)argument, (void)region, (void)flags;
    ++registrations;
    return UCS_OK;
}

/* For the operations that have nothing to do, whatever their arguments. */
static void nothing(void) {}
#define NOTHING(operation) ((__typeof__(operations.operation))nothing)

static ucs_rcache_t* create_cache(void) {
    static ucs_rcache_ops_t operations = {
        .mem_reg = pin, .mem_dereg = NOTHING(mem_dereg), .dump_region = NOTHING(dump_region)};
    ucs_rcache_params_t parameters = {.region_struct_size = sizeof(ucs_rcache_region_t),
                                      .ucm_events = UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MEM_TYPE_FREE,
                                      .ops = &operations};
#if UCP_API_MINOR >= 11
    parameters.max_regions = parameters.max_size = SIZE_MAX;
#endif
#if UCP_API_MINOR >= 12
    parameters.max_unreleased = SIZE_MAX;
#endif
#if UCP_API_MINOR < 16
    parameters.alignment = parameters.max_alignment = page;
#endif
#if UCP_API_MINOR >= 18
    operations.merge = NOTHING(merge);
#endif
    ucs_rcache_t* cache = NULL;
    return ucs_rcache_create(&parameters, "test", NULL, &cache) == UCS_OK ? cache : NULL;
}

static const char* use(ucs_rcache_t* cache, void* buffer) {
    const int before = registrations;
    ucs_rcache_region_t* region = NULL;
#if UCP_API_MINOR < 16
    const ucs_status_t status = ucs_rcache_get(cache, buffer, size, PROT_READ, NULL, &region);
#else
    const ucs_status_t status = ucs_rcache_get(cache, buffer, size, page, PROT_READ, NULL, &region);
#endif
    if (status != UCS_OK) return "failure";
    ucs_rcache_region_put(cache, region);
    return registrations == before ? "hit" : "miss";
}

int main(int argc, char** argv) {
    void (*free_on_device)(void*, size_t) = NULL;
    if (argc > 1) *(void**)&free_on_device = dlsym(dlopen(argv[1], RTLD_NOW), "free_on_device");

    ucs_rcache_t* cache = create_cache();
    if (cache == NULL) return puts("no cache") < 0;
    const ucp_params_t wishes = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    ucp_context_h context = NULL;
    printf("%s", ucp_init(&wishes, NULL, &context) == UCS_OK ? "context" : "no context");

    void* buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    use(cache, buffer);
    printf(", %s", use(cache, buffer));
    syscall(SYS_madvise, buffer, size, MADV_DONTNEED);
    printf(", %s", use(cache, buffer));
    if (free_on_device != NULL) {
        free_on_device(buffer, size);
        printf(", %s", use(cache, buffer));
    }
    puts("");

    if (context != NULL) ucp_cleanup(context);
    ucs_rcache_destroy(cache);
    return 0;
}
