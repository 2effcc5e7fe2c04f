// <pinmalloc/hold.hpp>. A cache refuses to be destroyed while anything is held.
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <pinmalloc/hold.hpp>
#include <vector>

#define REQUIRE(condition) ((condition) ? (void)0 : (puts("not true: " #condition), exit(1)))

namespace {

int registered = 0;

int pin(void*, void* address, size_t, unsigned, pinmalloc_key* key) {
    key->pointer = address;
    ++registered;
    return 0;
}

int unpin(void*, void*, size_t, pinmalloc_key) {
    --registered;
    return 0;
}

}  // namespace

int main() {
    using pinmalloc::Hold;
    const pinmalloc_backend backend = {pin, unpin, nullptr, 1 << 20, 0};
    pinmalloc_cache* cache = pinmalloc_cache_create(&backend, nullptr);
    std::vector<char> buffer(2 << 20);
    // A private registration ends with its hold.
    const auto hold = [&] { return Hold(cache, buffer.data(), 100, PINMALLOC_ACCESS_PRIVATE); };
    {
        Hold first = hold();
        REQUIRE(first && first.key().pointer == buffer.data() && first.length() == 100);
        Hold second = std::move(first);
        REQUIRE(second && !first && registered == 1);  // NOLINT(bugprone-use-after-move)
        first = hold();
        second = std::move(first);
        REQUIRE(registered == 1);
        second.reset();
        REQUIRE(!second && registered == 0);
    }
    REQUIRE(!Hold(std::nothrow, cache, buffer.data(), buffer.size()) && errno == E2BIG);
    try {
        const Hold unwound = hold();
        const Hold too_long(cache, buffer.data(), buffer.size());
        return 1;
    } catch (const std::system_error& error) {
        REQUIRE(error.code() == std::errc::argument_list_too_long && registered == 0);
    }
    return pinmalloc_cache_destroy(cache);
}
