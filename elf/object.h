// The dynamic symbols and relocations of one loaded object. Nothing here allocates, locks or calls
// libc, so it works inside the first malloc, and while a sanitizer is still looking libc up.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "base/units.h"

namespace pinmalloc::elf {

inline bool same_name(const char* one, const char* other) {
    for (; *one == *other; ++one, ++other) {
        if (*one == '\0') return true;
    }
    return false;
}

class Object {
  public:
    using Symbol = ElfW(Sym);
    using Relocation = ElfW(Rela);

    // With no dynamic section it has no symbols.
    Object(Address base, const ElfW(Dyn) * dynamic);
    explicit Object(const link_map& map) : Object(map.l_addr, map.l_ld) {}

    // The default version of a symbol that this object defines, or null.
    const Symbol* symbol(const char* name) const;
    bool defines(const char* name) const { return symbol(name) != nullptr; }

    // Its address, or for an indirect function that of the chosen implementation; or null.
    void* definition(const char* name) const;

    // The bytes that it occupies; none if it is not defined here.
    Range extent(const char* name) const;

    // Calls `visit(name, relocation, address)` for each relocation that names a symbol.
    template <typename Visit>
    void for_each_reference(Visit visit) const {
        for (const std::span<const Relocation> table : {data_relocations_, call_relocations_}) {
            for (const Relocation& relocation : table) {
                const std::size_t index = ELF64_R_SYM(relocation.r_info);
                if (index == 0) continue;
                visit(names_ + symbols_[index].st_name, relocation, base_ + relocation.r_offset);
            }
        }
    }

  private:
    bool is_definition(std::uint32_t index, const char* name) const;

    Address base_;
    const char* names_ = nullptr;
    const Symbol* symbols_ = nullptr;
    const ElfW(Half) * versions_ = nullptr;
    const std::uint32_t* gnu_hash_ = nullptr;
    const std::uint32_t* old_hash_ = nullptr;
    std::span<const Relocation> data_relocations_;
    std::span<const Relocation> call_relocations_;
};

}  // namespace pinmalloc::elf
