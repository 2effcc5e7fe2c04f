// With PINMALLOC_DISABLE, or behind libc as after a late dlopen, another allocator serves malloc.
// Some calls bind to us all the same: a C++ plug-in's operators, and everything under
// RTLD_DEEPBIND. Their blocks pass to and from libraries that are bound to that allocator, so they
// must be its blocks.
#include "malloc/layers/bystander.h"

#include "elf/next.h"
#include "malloc/core/layer.h"

namespace pinmalloc::heap {
namespace {

// libc defines each of these, so behind it the search ends before it comes to us.
template <typename Function>
void find(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(elf::interposes(name) ? elf::next_definition(name)
                                                                 : elf::first_definition(name));
}

class Bystander final : public Layer {
  public:
    void start() {
        find(malloc_, "malloc");
        find(calloc_, "calloc");
        find(memalign_, "memalign");
        find(realloc_, "realloc");
        find(free_, "free");
        find(usable_size_, "malloc_usable_size");
        find(trim_, "malloc_trim");
        // Before 2.34 glibc starts its heap through __malloc_hook, which we hide, or else in
        // mallopt.
        if (elf::interposes("__malloc_hook")) elf::next<"mallopt", int(int, int)>()(0, 0);
        add(*this);
    }

    void* allocate(Request request, Caller /*caller*/) override {
        if (request.alignment > least_alignment) return memalign_(request.alignment, request.size);
        return request.zeroed ? calloc_(1, request.size) : malloc_(request.size);
    }
    void* reallocate(void* block, Bytes size, Caller /*caller*/) override {
        return realloc_(block, size);
    }
    void deallocate(void* block, Caller /*caller*/) override { free_(block); }
    Bytes usable_size(const void* block) override { return usable_size_(block); }
    bool trim(Bytes kept) override { return trim_(kept) != 0; }

  private:
    void* (*malloc_)(Bytes) = nullptr;
    void* (*calloc_)(std::size_t, Bytes) = nullptr;
    void* (*memalign_)(Bytes, Bytes) = nullptr;
    void* (*realloc_)(void*, Bytes) = nullptr;
    void (*free_)(void*) = nullptr;
    Bytes (*usable_size_)(const void*) = nullptr;
    int (*trim_)(Bytes) = nullptr;
};

constinit Bystander bystander;

}  // namespace

bool is_bystander() { return elf::own_object().defines("malloc") && !elf::interposes("malloc"); }

void stand_aside() { bystander.start(); }

}  // namespace pinmalloc::heap
