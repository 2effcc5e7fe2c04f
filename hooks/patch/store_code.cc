#include <sys/mman.h>

#include <cstring>

#include "base/pool.h"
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

bool store_code(Address address, std::span<const std::uint8_t> bytes, int protection) {
    const Range pages = Range::at(address, bytes.size()).whole_pages();
    if (kernel(SYS_mprotect, pages.begin, pages.size(), protection | PROT_WRITE) != 0) return false;
    switch (bytes.size()) {
        case 2: store_at_once<std::uint16_t>(address, bytes); break;
        case 4: store_at_once<std::uint32_t>(address, bytes); break;
        default: std::memcpy(pointer_to(address), bytes.data(), bytes.size());
    }
    __builtin___clear_cache(pointer_to<char>(address), pointer_to<char>(address + bytes.size()));
    // Taking a right away interrupts every core that runs us, which drops what it has prefetched.
    kernel(SYS_mprotect, pages.begin, pages.size(), protection);
    return true;
}

bool replace_code(Address address, std::span<const std::uint8_t> bytes, int protection) {
    const Range pages = Range::at(address, bytes.size()).whole_pages();
    const Address copy = map_pages(0, pages.size());
    if (copy == 0) return false;
    std::memcpy(pointer_to(copy), pages.pointer(), pages.size());
    std::memcpy(pointer_to(copy + (address - pages.begin)), bytes.data(), bytes.size());
    const bool replaced = kernel(SYS_mprotect, copy, pages.size(), protection) == 0 &&
                          !is_error(kernel(SYS_mremap, copy, pages.size(), pages.size(),
                                           MREMAP_MAYMOVE | MREMAP_FIXED, pages.begin));
    if (!replaced) kernel(SYS_munmap, copy, pages.size());
    return replaced;
}

}  // namespace pinmalloc::hooks::machine
