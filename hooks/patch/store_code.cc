#include <sys/mman.h>

#include <cstring>

#include "hooks/patch/machine.h"

namespace pinmalloc::hooks::machine {
namespace {

template <typename Word>
void store_at_once(Address address, std::span<const std::uint8_t> bytes) {
    using Unaligned [[gnu::aligned(1)]] = Word;
    Word word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    *static_cast<volatile Unaligned*>(pointer_to(address)) = word;
}

}  // namespace

bool store_code(Address address, std::span<const std::uint8_t> bytes) {
    const Range pages = Range::at(address, bytes.size()).whole_pages();
    const int code = PROT_READ | PROT_EXEC;
    if (kernel(SYS_mprotect, pages.begin, pages.size(), code | PROT_WRITE) != 0) return false;
    switch (bytes.size()) {
        case 2: store_at_once<std::uint16_t>(address, bytes); break;
        case 4: store_at_once<std::uint32_t>(address, bytes); break;
        default: std::memcpy(pointer_to(address), bytes.data(), bytes.size());
    }
    __builtin___clear_cache(pointer_to<char>(address), pointer_to<char>(address + bytes.size()));
    // Taking a right away interrupts every core that runs us, which drops what it has prefetched.
    kernel(SYS_mprotect, pages.begin, pages.size(), code);
    return true;
}

}  // namespace pinmalloc::hooks::machine
