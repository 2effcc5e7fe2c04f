#include "tools/launch/heap_debuggers.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "tools/launch/preload.h"
#include "tools/launch/program.h"

namespace pinmalloc::tools {
namespace {

struct Debugger {
    const char* name;
    // How the names of its library begin, and a symbol that shows it where it is linked statically.
    std::vector<std::string_view> libraries;
    std::vector<std::string_view> symbols;
};

std::vector<Debugger> debuggers() {
    return {
        {"AddressSanitizer", {"libasan.", "libclang_rt.asan"}, {"__asan_init"}},
        {"HWAddressSanitizer", {"libhwasan.", "libclang_rt.hwasan"}, {"__hwasan_init"}},
        {"ThreadSanitizer", {"libtsan.", "libclang_rt.tsan"}, {"__tsan_init"}},
        {"MemorySanitizer", {}, {"__msan_init"}},
        {"LeakSanitizer", {"liblsan."}, {"__lsan_init", "__interceptor_malloc"}},
        {"mcheck", {}, {"mcheck", "mcheck_pedantic"}},
        {"mcheck or mtrace", {"libc_malloc_debug."}, {}},
    };
}

std::vector<std::string> preloaded_files() {
    std::vector<std::string> files = preloaded();
    for (std::string& file : files) file = std::filesystem::path(file).filename();
    return files;
}

}  // namespace

std::optional<std::string> heap_debugger_of(const std::string& executable) {
    const Linkage linkage = linkage_of(executable);
    const std::vector<std::string> preloaded = preloaded_files();
    for (const Debugger& debugger : debuggers()) {
        const auto is_library = [&](const std::string& file) {
            return std::ranges::any_of(debugger.libraries,
                                       [&](auto start) { return file.starts_with(start); });
        };
        const auto is_symbol = [&](const std::string& name) {
            return std::ranges::count(debugger.symbols, name) != 0;
        };
        if (std::ranges::any_of(linkage.libraries, is_library) ||
            std::ranges::any_of(linkage.symbols, is_symbol)) {
            return executable + " uses " + debugger.name;
        }
        if (const auto file = std::ranges::find_if(preloaded, is_library); file != preloaded.end())
            return "LD_PRELOAD has " + *file + " for " + debugger.name;
    }
    const char* trace = getenv("MALLOC_TRACE");
    if (trace != nullptr && *trace != '\0') return "MALLOC_TRACE asks for mtrace";
    return std::nullopt;
}

}  // namespace pinmalloc::tools
