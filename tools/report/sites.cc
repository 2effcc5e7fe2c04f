#include "tools/report/sites.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdlib>
#include <tuple>

#include "base/text.h"
#include "tools/report/symbols.h"
#include "tools/report/words.h"

namespace pinmalloc::tools {
namespace {

constexpr std::size_t callers_kept = 8;

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool begins_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

bool is_library(std::string_view object, const Function& function) {
    return begins_with_any(file_name(object),
                           {"ld-linux", "ld-2.", "libpthread", "libc.so", "libc-2.", "libstdc++.",
                            "libc++.", "libgfortran.", "libpinmalloc"}) ||
           // The operators new and delete, std::, __gnu_cxx::, and common wrappers of malloc.
           begins_with_any(function.symbol,
                           {"_Znw", "_Zna", "_Zdl", "_Zda", "_ZSt", "_ZNSt", "_ZNKSt", "_ZNSa",
                            "_ZN9__gnu_cxx", "xmalloc", "xcalloc", "xrealloc", "g_malloc",
                            "_ZN9pinmalloc", "_ZNK9pinmalloc", "pinmalloc_"}) ||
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

}  // namespace

std::uint64_t Ranking::total() const {
    std::uint64_t sum = 0;
    for (const auto& [name, site] : sites) sum += site.total;
    return sum;
}

std::vector<const Site*> Ranking::heaviest(std::size_t count) const {
    std::vector<const Site*> sorted;
    sorted.reserve(sites.size());
    for (const auto& [name, site] : sites) sorted.push_back(&site);
    std::ranges::sort(sorted, [](const Site* one, const Site* other) {
        return std::tie(other->total, one->function) < std::tie(one->total, other->function);
    });
    sorted.resize(std::min(count, sorted.size()));
    return sorted;
}

const std::vector<Sites::Call>& Sites::calls_at(Frame frame) {
    std::vector<Call>& calls = calls_[frame];
    if (!calls.empty()) return calls;
    for (const Function& function : functions_at(frame)) {
        calls.push_back({name_of(frame, function), std::string(file_name(function.source)),
                         is_library(frame.object, function)});
    }
    return calls;
}

// Never empty.
std::vector<const Sites::Call*> Sites::own_calls(const Stack& stack, std::size_t count) {
    static const Call run_time{"(the run time, as at a thread's exit)", "", true};
    std::vector<const Call*> own;
    for (const Frame frame : stack.frames) {
        for (const Call& call : calls_at(frame)) {
            if (!call.is_library) own.push_back(&call);
            if (own.size() == count) return own;
        }
    }
    return own.empty() ? std::vector{&run_time} : own;
}

void Sites::add(const Process& process, const std::vector<Stack>& stacks) {
    for (Ranking& ranking : rankings) {
        if (!process.finished && ranking.measure == &Stack::exit_bytes) continue;
        std::map<Site*, std::uint64_t> in_process;
        for (const Stack& stack : stacks) {
            const std::uint64_t amount = stack.*ranking.measure;
            if (amount == 0) continue;
            const Call& call = *own_calls(stack, 1).front();
            Site& site = ranking.sites[call.function];
            in_process[&site] += amount;
            if (amount <= site.heaviest) continue;
            site.heaviest = amount;
            site.function = call.function;
            site.source = call.source;
            site.callers.clear();
            const std::vector<const Call*> calls = own_calls(stack, 1 + callers_kept);
            for (std::size_t i = 1; i < calls.size(); ++i)
                site.callers.push_back(calls[i]->function);
        }
        for (const auto& [site, amount] : in_process) {
            site->total += amount;
            if (amount <= site->most) continue;
            site->most = amount;
            site->most_in = label(process);
        }
    }
}

}  // namespace pinmalloc::tools
