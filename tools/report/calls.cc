#include "tools/report/calls.h"

#include <cxxabi.h>
#include <fnmatch.h>

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <regex>

#include "base/text.h"
#include "tools/report/symbols.h"

namespace pinmalloc::tools {
namespace {

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool begins_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

bool is_run_time(std::string_view object, const Function& function) {
    return begins_with_any(file_name(object),
                           {"ld-linux", "ld-2.", "libpthread", "libc.so", "libc-2.", "libstdc++.",
                            "libc++.", "libgfortran.", "libpinmalloc"}) ||
           // The operators new and delete, std:: and __gnu_cxx::.
           begins_with_any(function.symbol,
                           {"_Znw", "_Zna", "_Zdl", "_Zda", "_ZSt", "_ZNSt", "_ZNKSt", "_ZNSa",
                            "_ZN9__gnu_cxx", "_ZN9pinmalloc", "_ZNK9pinmalloc", "pinmalloc_"}) ||
           function.symbol == "_start" ||
           // pinmalloc's own, where it was linked from the archive.
           function.symbol == "free" || function.symbol == "munmap" ||
           function.symbol == "malloc_trim" ||
           function.source.find("/include/c++/") != std::string::npos;
}

// A compiler's parts and copies of a function count as that function.
std::string without_clone_suffix(std::string symbol) {
    for (const char* suffix : {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."})
        symbol.resize(std::min(symbol.find(suffix), symbol.size()));
    return symbol;
}

std::string name_of(Frame frame, const Function& function) {
    if (function.symbol.empty()) {
        return std::string(file_name(frame.object)) + (frame.object.empty() ? "" : "+") +
               format_text("%#" PRIx64, frame.offset).data();
    }
    std::string name = without_clone_suffix(function.symbol);
    if (!name.starts_with("_Z")) return name;
    char* demangled = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
    if (demangled != nullptr) name = demangled;
    free(demangled);
    return name;
}

// As in PetscMallocAlign, xstrdup, MPI_Alloc_mem or Space::allocate, but not allocate_mesh.
bool is_named_like_a_wrapper(const std::string& function) {
    static const std::regex pattern(
        "(malloc|calloc|(^|[^p])realloc|memalign|strn?dup|alloc_?mem|mem_?new)|"
        "alloc(ate)?[0-9_]*$",
        std::regex::icase | std::regex::nosubs);
    std::string name;
    int depth = 0;
    for (const char each : function) {
        depth += each == '<' || each == '(' ? 1 : 0;
        if (depth == 0 && each == ':') name.clear();
        if (depth == 0 && name.size() < 200) name += each;
        depth -= each == '>' || each == ')' ? 1 : 0;
    }
    if (name.ends_with(" const")) name.resize(name.rfind(' '));
    return std::regex_search(name, pattern);
}

std::uint64_t sum(std::span<const Holding* const> holdings, std::uint64_t Holding::*member) {
    std::uint64_t total = 0;
    for (const Holding* holding : holdings) total += holding->*member;
    return total;
}

}  // namespace

const std::vector<Call>& Calls::calls_at(Frame frame) {
    std::vector<Call>& calls = calls_[frame];
    if (!calls.empty()) return calls;
    const std::string file(file_name(frame.object));
    for (const Function& function : functions_at(frame)) {
        const std::string name = name_of(frame, function);
        const bool is_named = !function.symbol.empty();
        const auto matches = [&](const std::string& pattern) {
            return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
                   fnmatch(pattern.c_str(), file.c_str(), 0) == 0;
        };
        calls.push_back({.function = name,
                         .source = std::string(file_name(function.source)),
                         .is_named = is_named,
                         .is_run_time = is_run_time(frame.object, function),
                         .is_wrapper = (is_named && is_named_like_a_wrapper(name)) ||
                                       std::ranges::any_of(patterns_, matches)});
    }
    return calls;
}

// Up to `length` calls, from the innermost that is no wrapper, or else from the outermost wrapper.
Calls::Chain Calls::chain_of(const Frames& frames, std::size_t length, const Call** wrapper) {
    Chain chain;
    const Call* passed = nullptr;
    for (std::size_t i = 0; i < frames.size() && chain.size() < length; ++i) {
        // An offset within a stripped library says less than the function by which it was entered.
        const bool is_inner = i + 1 < frames.size() && frames[i + 1].object == frames[i].object &&
                              file_name(frames[i].object).find(".so") != std::string_view::npos;
        for (const Call& call : calls_at(frames[i])) {
            if (call.is_run_time || (is_inner && !call.is_named)) continue;
            const bool passes_on =
                chain.empty() && (call.is_wrapper || found_wrappers_.contains(call.function));
            passes_on ? void(passed = &call) : chain.push_back(&call);
        }
    }
    if (chain.empty() && passed != nullptr) return {passed};
    if (wrapper != nullptr) *wrapper = passed;
    chain.resize(std::min(chain.size(), length));
    return chain;
}

// Level 0 is the function that is charged so far, and level 1 its caller.
std::map<std::string, Calls::Holdings> Calls::by_function(const Holdings& holdings,
                                                          std::size_t level) {
    std::map<std::string, Holdings> groups;
    for (const Holding* holding : holdings) {
        const Chain chain = chain_of(*holding->frames, level + 1);
        if (chain.size() > level) groups[chain[level]->function].push_back(holding);
    }
    return groups;
}

// Whether the function with these holdings has them for three callers, or for two that ask for
// different sizes.
bool Calls::serves_several(const Holdings& holdings) {
    const std::uint64_t least = sum(holdings, &Holding::bytes) / 20;
    std::multiset<std::uint64_t> sizes;
    for (const auto& [caller, held] : by_function(holdings, 1)) {
        const std::uint64_t bytes = sum(held, &Holding::bytes);
        if (bytes >= least)
            sizes.insert(bytes / std::max<std::uint64_t>(sum(held, &Holding::blocks), 1));
    }
    return sizes.size() >= 3 || (sizes.size() == 2 && *sizes.rbegin() > *sizes.begin() * 3 / 2);
}

// Only a function that has two thirds of all is a suspect, since any other is an answer already.
void Calls::find_wrappers(std::span<const Holding> holdings) {
    Holdings all;
    for (const Holding& holding : holdings) all.push_back(&holding);
    const std::uint64_t least = sum(all, &Holding::bytes) / 3 * 2;
    for (bool found = true; found;) {
        found = false;
        for (const auto& [function, held] : by_function(all, 0)) {
            if (sum(held, &Holding::bytes) >= least && serves_several(held))
                found |= found_wrappers_.insert(function).second;
        }
    }
}

Charge Calls::charge(const Frames& frames) {
    constexpr std::size_t callers_kept = 8;
    static const Call run_time{"(the run time, as at a thread's exit)", ""};
    static const Call unknown{"(stacks beyond the profile's bound)", ""};
    if (frames == Frames{{{}, 0}}) return {&unknown, nullptr, {}};
    const Call* wrapper = nullptr;
    const Chain chain = chain_of(frames, 1 + callers_kept, &wrapper);
    if (chain.empty()) return {&run_time, nullptr, {}};
    return {chain.front(), wrapper, {chain.begin() + 1, chain.end()}};
}

}  // namespace pinmalloc::tools
