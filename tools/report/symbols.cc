#include "tools/report/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <memory>
#include <span>

namespace pinmalloc::tools {
namespace {

// Null if the file is gone. It stays open for good.
Dwfl_Module* open_module(const std::string& path) {
    static const Dwfl_Callbacks callbacks{.find_elf = dwfl_build_id_find_elf,
                                          .find_debuginfo = dwfl_standard_find_debuginfo,
                                          .section_address = dwfl_offline_section_address,
                                          .debuginfo_path = nullptr};
    struct stat file {};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return nullptr;
    Dwfl* session = dwfl_begin(&callbacks);
    Dwfl_Module* module = dwfl_report_elf(session, "", path.c_str(), -1, 0, true);
    dwfl_report_end(session, nullptr, nullptr);
    return module;
}

std::optional<Dwarf_Addr> address_of_offset(Dwfl_Module* module, std::uint64_t offset) {
    Dwarf_Addr bias = 0;
    Elf* elf = module != nullptr ? dwfl_module_getelf(module, &bias) : nullptr;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
            return bias + segment.p_vaddr + (offset - segment.p_offset);
    }
    return std::nullopt;
}

std::string source_of(const char* file, Dwarf_Word line) {
    return file != nullptr ? std::string(file) + ":" + std::to_string(line) : "";
}

// Only C++ has more in a linkage name than in a plain one.
std::string symbol_of(Dwarf_Die& function) {
    Dwarf_Attribute attribute;
    const char* name =
        dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_linkage_name, &attribute));
    if (name == nullptr || !std::string_view(name).starts_with("_Z"))
        name = dwarf_diename(&function);
    return name != nullptr ? name : "";
}

std::string source_of_call(Dwarf_Die* unit, Dwarf_Die& inlined) {
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    Dwarf_Files* files = nullptr;
    if (dwarf_formudata(dwarf_attr(&inlined, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(&inlined, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(unit, &files, nullptr) != 0) {
        return {};
    }
    return source_of(dwarf_filesrc(files, file, nullptr, nullptr), line);
}

// From the innermost outwards. dwarf_getscopes alone would leave an inlined function for the place
// of its definition.
std::vector<Dwarf_Die> scopes_at(Dwarf_Die* unit, Dwarf_Addr address) {
    Dwarf_Die* innermost = nullptr;
    Dwarf_Die* all = nullptr;
    int count = dwarf_getscopes(unit, address, &innermost);
    if (count > 0) count = dwarf_getscopes_die(innermost, &all);
    std::vector<Dwarf_Die> scopes(all, all + std::max(count, 0));
    free(innermost);
    free(all);
    return scopes;
}

// libdw's own look-up needs an index that Clang does not write.
Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
    Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
    if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
    unit = dwfl_module_nextcu(module, nullptr, &bias);
    while (unit != nullptr && dwarf_haspc(unit, address - bias) <= 0)
        unit = dwfl_module_nextcu(module, unit, &bias);
    return unit;
}

}  // namespace

std::vector<Function> functions_at(Frame frame) {
    static std::map<std::string_view, Dwfl_Module*> modules;
    const auto [known, is_new] = modules.try_emplace(frame.object);
    if (is_new) known->second = open_module(std::string(frame.object));
    Dwfl_Module* module = known->second;
    // One byte before a return address lies in the call.
    const std::optional<Dwarf_Addr> address = address_of_offset(module, frame.offset - 1);
    if (!address) return {{}};

    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = unit_at(module, *address, bias);
    Dwarf_Line* row = unit != nullptr ? dwarf_getsrc_die(unit, *address - bias) : nullptr;
    int line = 0;
    dwarf_lineno(row, &line);
    // Without its scopes, a line of an inlined function would pass for the outer one's.
    std::vector<Dwarf_Die> scopes = scopes_at(unit, *address - bias);
    std::string source =
        scopes.empty() ? "" : source_of(dwarf_linesrc(row, nullptr, nullptr), line);
    std::vector<Function> functions;
    for (Dwarf_Die& scope : scopes) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
        functions.push_back({symbol_of(scope), source});
        source = source_of_call(unit, scope);
    }

    // In a stripped file the nearest symbol is often some other function's.
    GElf_Off within = 0;
    GElf_Sym symbol{};
    const char* name =
        dwfl_module_addrinfo(module, *address, &within, &symbol, nullptr, nullptr, nullptr);
    functions.push_back({name != nullptr && within < symbol.st_size ? name : "", source});
    return functions;
}

}  // namespace pinmalloc::tools
