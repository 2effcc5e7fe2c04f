// The dynamic symbols and relocations of one loaded object. Nothing here allocates, locks or calls
// libc, so it works inside the first malloc, and while a sanitizer is still looking libc up.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/units.h"

namespace pinmalloc::elf {

#if defined(__x86_64__) || defined(__aarch64__)
inline constexpr bool can_rebind = true;
#else
inline constexpr bool can_rebind = false;
#endif

inline bool same_name(const char* one, const char* other) {
    for (; *one == *other; ++one, ++other) {
        if (*one == '\0') return true;
    }
    return false;
}

inline bool is_among(std::span<const char* const> names, const char* name) {
    return std::ranges::any_of(names, [&](const char* each) { return same_name(each, name); });
}

// A relocation that names a symbol. Unless its kind is `other`, its slot holds that symbol's
// address.
struct Reference {
    enum Kind { other, call, address, data };  // The PLT's, the GOT's, an initialised pointer.

    const char* name;
    Kind kind;
    Address slot;

    void* target() const { return __atomic_load_n(pointer_to<void*>(slot), __ATOMIC_RELAXED); }
};

class Object {
  public:
    using Symbol = ElfW(Sym);
    using Relocation = ElfW(Rela);

    // With no dynamic section it has no symbols.
    Object(Address base, const ElfW(Dyn) * dynamic);
    explicit Object(const link_map& map) : Object(map.l_addr, map.l_ld) {}

    bool operator==(const Object& other) const { return symbols_ == other.symbols_; }

    // The default version of a symbol that this object defines, or null.
    const Symbol* symbol(const char* name) const;
    bool defines(const char* name) const { return symbol(name) != nullptr; }

    // Its address, or for an indirect function that of the chosen implementation; or null.
    void* definition(const char* name) const;

    // Whether it defines or needs a symbol version whose name begins so.
    bool uses_version(std::string_view prefix) const;

    // The _init of the C start files, or 0.
    Address init_function() const;

    // Whether it was linked with -z nodelete.
    bool is_never_unloaded() const;

    // The bytes that it occupies; none if it is not defined here.
    Range extent(const char* name) const;

    // Unlike the next two, this leaves the names of lazily bound functions out of memory.
    bool takes_address_of(std::span<const char* const> names) const;

    std::optional<Reference> reference_to(const char* name) const;

    // Calls `visit(const Reference&)`.
    template <typename Visit>
    void for_each_reference(Visit visit) const {
        for (const std::span<const Relocation> table : named_relocations()) {
            for (const Relocation& relocation : table) {
                const std::size_t index = ELF64_R_SYM(relocation.r_info);
                if (index != 0) visit(reference(relocation, symbols_[index]));
            }
        }
    }

    // Calls `visit(const char* name, const Symbol&)` for each definition, if there is a GNU hash
    // table.
    template <typename Visit>
    void for_each_definition(Visit visit) const {
        for (const std::uint32_t first : buckets()) for_each_in_chain(first, visit);
    }

    // Calls `visit(const Symbol&)` for each version of one, hidden ones too, if there is that
    // table.
    template <typename Visit>
    void for_each_version(const char* name, Visit visit) const {
        for_each_in_chain(chain_of(name), [&](const char* each, const Symbol& symbol) {
            if (same_name(each, name)) visit(symbol);
        });
    }

  private:
    std::span<const std::uint32_t> buckets() const;
    std::uint32_t chain_of(const char* name) const;

    template <typename Visit>
    void for_each_in_chain(std::uint32_t index, Visit visit) const {
        const std::uint32_t* chains = std::to_address(buckets().end());
        for (bool last = index == 0; !last; ++index) {
            visit(names_ + symbols_[index].st_name, symbols_[index]);
            last = (chains[index - gnu_hash_[1]] & 1) != 0;
        }
    }

    template <typename T>
    const T* table_of(ElfW(Sxword) tag) const;
    // Those of data, and those of calls.
    std::array<std::span<const Relocation>, 2> named_relocations() const;
    Reference reference(const Relocation& relocation, const Symbol& named) const;
    bool is_default_definition(const Symbol& candidate) const;

    Address base_;
    const ElfW(Dyn) * dynamic_;
    const char* names_ = nullptr;
    const Symbol* symbols_ = nullptr;
    const ElfW(Half) * versions_ = nullptr;
    const std::uint32_t* gnu_hash_ = nullptr;
    const std::uint32_t* old_hash_ = nullptr;
};

}  // namespace pinmalloc::elf
