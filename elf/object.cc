#include "elf/object.h"

#include <sys/auxv.h>

#include "base/text.h"

namespace pinmalloc::elf {
namespace {

constexpr ElfW(Half) hidden_version = 0x8000;

Address entry(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag) {
    for (; dynamic != nullptr && dynamic->d_tag != DT_NULL; ++dynamic) {
        if (dynamic->d_tag == tag) return dynamic->d_un.d_ptr;
    }
    return 0;
}

// The loader has added the base to the addresses of tables, unless the section is read-only, as the
// vDSO's is. An object may have been linked for any address, so what tells is that its tables lie
// near the section.
template <typename T>
const T* table(Address base, const ElfW(Dyn) * dynamic, Address address) {
    const Address section = address_of(dynamic);
    const Bytes distance = std::max(address, section) - std::min(address, section);
    const bool unrelocated = address < std::min(base, section / 2) || distance > 64_GiB;
    return pointer_to<const T>(address != 0 && unrelocated ? base + address : address);
}

// Version records are chained by offsets, of which 0 ends a chain.
template <typename T>
const T* follow(const void* record, ElfW(Word) offset) {
    return offset != 0 ? pointer_to<const T>(address_of(record) + offset) : nullptr;
}

std::uint32_t gnu_hash_of(const char* name) {
    std::uint32_t hash = 5381;
    for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
    return hash;
}

std::uint32_t old_hash_of(const char* name) {
    std::uint32_t hash = 0;
    for (; *name != '\0'; ++name) {
        hash = (hash << 4) + static_cast<unsigned char>(*name);
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    return hash;
}

}  // namespace

// Every search of all objects makes one of these for each, so it reads the section only once.
Object::Object(Address base, const ElfW(Dyn) * dynamic) : base_(base), dynamic_(dynamic) {
    for (const auto* each = dynamic; each != nullptr && each->d_tag != DT_NULL; ++each) {
        const Address address = each->d_un.d_ptr;
        switch (each->d_tag) {
            case DT_STRTAB: names_ = table<char>(base, dynamic, address); break;
            case DT_SYMTAB: symbols_ = table<Symbol>(base, dynamic, address); break;
            case DT_VERSYM: versions_ = table<ElfW(Half)>(base, dynamic, address); break;
            case DT_GNU_HASH: gnu_hash_ = table<std::uint32_t>(base, dynamic, address); break;
            case DT_HASH: old_hash_ = table<std::uint32_t>(base, dynamic, address); break;
            default: break;
        }
    }
}

template <typename T>
const T* Object::table_of(ElfW(Sxword) tag) const {
    return table<T>(base_, dynamic_, entry(dynamic_, tag));
}

std::array<std::span<const Object::Relocation>, 2> Object::named_relocations() const {
    const auto listed = [&](ElfW(Sxword) start, ElfW(Sxword) size) {
        return std::span(table_of<Relocation>(start), entry(dynamic_, size) / sizeof(Relocation));
    };
    const std::span data = listed(DT_RELA, DT_RELASZ);
    // These lead the table, are most of it, and name no symbol.
    const std::size_t relative = entry(dynamic_, DT_RELACOUNT);
    return {data.subspan(std::min(relative, data.size())), listed(DT_JMPREL, DT_PLTRELSZ)};
}

bool Object::takes_address_of(std::span<const char* const> names) const {
    return std::ranges::any_of(named_relocations().front(), [&](const Relocation& each) {
        return is_among(names, names_ + symbols_[ELF64_R_SYM(each.r_info)].st_name);
    });
}

Reference Object::reference(const Relocation& relocation, const Symbol& named) const {
    Reference found{names_ + named.st_name, Reference::other, base_ + relocation.r_offset};
    if (!can_rebind || relocation.r_addend != 0 || found.slot % sizeof(Address) != 0) return found;
    const auto type = ELF64_R_TYPE(relocation.r_info);
    // No number means one thing on x86-64 and another on AArch64.
    if (type == R_X86_64_JUMP_SLOT || type == R_AARCH64_JUMP_SLOT) found.kind = Reference::call;
    if (type == R_X86_64_GLOB_DAT || type == R_AARCH64_GLOB_DAT) found.kind = Reference::address;
    if (type == R_X86_64_64 || type == R_AARCH64_ABS64) found.kind = Reference::data;
    return found;
}

std::optional<Reference> Object::reference_to(const char* name) const {
    std::optional<Reference> found;
    for_each_reference([&](const Reference& each) {
        if (same_name(each.name, name)) found = each;
    });
    return found;
}

bool Object::uses_version(std::string_view prefix) const {
    bool found = false;
    const auto look_at = [&](ElfW(Word) name) { found |= has_prefix(names_ + name, prefix); };
    for (auto* own = table_of<ElfW(Verdef)>(DT_VERDEF); own != nullptr;
         own = follow<ElfW(Verdef)>(own, own->vd_next)) {
        look_at(follow<ElfW(Verdaux)>(own, own->vd_aux)->vda_name);
    }
    for (auto* file = table_of<ElfW(Verneed)>(DT_VERNEED); file != nullptr;
         file = follow<ElfW(Verneed)>(file, file->vn_next)) {
        for (auto* need = follow<ElfW(Vernaux)>(file, file->vn_aux); need != nullptr;
             need = follow<ElfW(Vernaux)>(need, need->vna_next)) {
            look_at(need->vna_name);
        }
    }
    return found;
}

std::span<const std::uint32_t> Object::buckets() const {
    if (gnu_hash_ == nullptr) return {};
    const std::size_t words_of_filter = gnu_hash_[2] * (sizeof(Address) / 4);
    return {gnu_hash_ + 4 + words_of_filter, gnu_hash_[0]};
}

// The index of its first symbol, or 0.
std::uint32_t Object::chain_of(const char* name) const {
    const std::span all = buckets();
    return all.empty() ? 0 : all[gnu_hash_of(name) % all.size()];
}

bool Object::is_default_definition(const Symbol& candidate) const {
    return candidate.st_shndx != SHN_UNDEF && candidate.st_value != 0 &&
           (versions_ == nullptr || (versions_[&candidate - symbols_] & hidden_version) == 0);
}

const Object::Symbol* Object::symbol(const char* name) const {
    const Symbol* found = nullptr;
    const auto consider = [&](const Symbol& each) {
        if (found == nullptr && is_default_definition(each)) found = &each;
    };
    for_each_version(name, consider);
    if (gnu_hash_ != nullptr || old_hash_ == nullptr || old_hash_[0] == 0) return found;
    const std::uint32_t* chains = old_hash_ + 2 + old_hash_[0];
    std::uint32_t index = old_hash_[2 + old_hash_of(name) % old_hash_[0]];
    for (; index != 0; index = chains[index]) {
        if (same_name(names_ + symbols_[index].st_name, name)) consider(symbols_[index]);
    }
    return found;
}

void* Object::definition(const char* name) const {
    const Symbol* found = symbol(name);
    if (found == nullptr) return nullptr;
    void* address = pointer_to(base_ + found->st_value);
    if (ELF64_ST_TYPE(found->st_info) != STT_GNU_IFUNC) return address;
    return reinterpret_cast<void* (*)(unsigned long, void*)>(address)(getauxval(AT_HWCAP), nullptr);
}

Address Object::init_function() const {
    const Address offset = entry(dynamic_, DT_INIT);
    return offset != 0 ? base_ + offset : 0;
}

bool Object::is_never_unloaded() const {
    return (entry(dynamic_, DT_FLAGS_1) & DF_1_NODELETE) != 0;
}

Range Object::extent(const char* name) const {
    const Symbol* found = symbol(name);
    return found != nullptr ? Range::at(base_ + found->st_value, found->st_size) : Range{};
}

}  // namespace pinmalloc::elf
