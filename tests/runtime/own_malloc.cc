// A program with its own malloc: from an array, or with PASS_ON from the next one. Each block has
// a header, so a block that reaches the wrong free is noticed.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

constexpr std::size_t header = 256;
long live_blocks = 0;
long calls = 0;

#ifdef PASS_ON
extern "C" void* __libc_memalign(std::size_t alignment, std::size_t size);
extern "C" void __libc_free(void* block);
char* take(std::size_t size) { return static_cast<char*>(__libc_memalign(header, size)); }
void give_back(char* block) { __libc_free(block); }
#else
char* take(std::size_t size) {
    alignas(header) static std::array<char, 4 << 20> arena;
    static std::size_t used = 0;
    char* block = &arena.at(used);
    used += (size + header) / header * header;
    return block;
}
void give_back(char* /*block*/) {}
#endif

std::size_t& size_of(void* block) { return static_cast<std::size_t*>(block)[-1]; }

}  // namespace

extern "C" {

void* malloc(std::size_t size) noexcept {
    ++live_blocks;
    ++calls;
    void* block = take(header + size) + header;
    size_of(block) = size;
    return block;
}

void free(void* block) noexcept {
    if (block == nullptr) return;
    --live_blocks;
    give_back(static_cast<char*>(block) - header);
}

void* aligned_alloc(std::size_t /*alignment*/, std::size_t size) noexcept { return malloc(size); }

// A newer libstdc++ calls this one instead.
int posix_memalign(void** block, std::size_t /*alignment*/, std::size_t size) noexcept {
    *block = malloc(size);
    return 0;
}

void* calloc(std::size_t count, std::size_t size) noexcept {
    return memset(malloc(count * size), 0, count * size);
}

void* realloc(void* block, std::size_t size) noexcept {
    void* moved = malloc(size);
    if (block != nullptr) memcpy(moved, block, std::min(size, size_of(block)));
    free(block);
    return moved;
}

}  // extern "C"

int main() {
    constexpr std::align_val_t wide{64};
    constexpr int rounds = 500;
    const long live_before = live_blocks;
    const long calls_before = calls;
    for (int round = 0; round < rounds; ++round) {
        free(malloc(256));  // Leaves the next malloc a block of the size that comes now.
        operator delete(operator new(512));
        operator delete[](operator new[](512, std::nothrow));
        operator delete(operator new(512, wide), wide);
    }
    if (live_blocks == live_before && calls - calls_before == 4L * rounds) return 0;
    printf("%ld calls, and %ld blocks left\n", calls - calls_before, live_blocks - live_before);
    return 1;
}
