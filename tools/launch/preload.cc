#include "tools/launch/preload.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "config.h"
#include "tools/main/commands.h"

// The build defines both. Tools that read this file alone do not.
#ifndef LIBDIR
#define LIBDIR "/usr/local/lib"
#define BINDIR "/usr/local/bin"
#endif

namespace pinmalloc::tools {
namespace {

namespace fs = std::filesystem;

fs::path file_of(const std::string& library) { return fs::path(library).concat(".so.0"); }

bool is_there(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(path, ignored);
}

// The libraries that came with this very command win: in its build tree, or in its prefix.
fs::path library_directory() {
    const fs::path here = own_path().parent_path();
    const fs::path installed = LIBDIR;
    for (const fs::path& directory :
         {here / ".." / LT_OBJDIR, here / installed.lexically_relative(BINDIR), installed}) {
        if (is_there(directory / file_of("libpinmalloc"))) return fs::canonical(directory);
    }
    throw Error("libpinmalloc.so.0 is neither in " LIBDIR " nor beside " + here.string() +
                "; run make install");
}

void prepend(const char* variable, std::string value) {
    const char* old = getenv(variable);
    if (old != nullptr && *old != '\0') value += std::string(":") + old;
    setenv(variable, value.c_str(), 1);
}

}  // namespace

fs::path own_path() { return fs::read_symlink("/proc/self/exe"); }

std::vector<std::string> libraries_for(bool verbs) {
    if (verbs) return {"libpinmalloc", "libpinmalloc-verbs", "libpinmalloc-cache"};
    return {"libpinmalloc"};
}

void preload_file(const std::string& file) { prepend("LD_PRELOAD", file); }

void preload(const std::vector<std::string>& libraries) {
    const fs::path directory = library_directory();
    if (directory.native().find(':') != std::string::npos) {
        throw Error("the loader cannot preload from " + directory.string() +
                    ", whose name has a colon; install elsewhere");
    }
    // A space would split an entry of LD_PRELOAD, but not one of LD_LIBRARY_PATH.
    const bool by_name = directory.native().find(' ') != std::string::npos;
    if (by_name) prepend("LD_LIBRARY_PATH", directory);

    std::string list;
    for (const std::string& library : libraries) {
        const fs::path path = directory / file_of(library);
        if (!is_there(path)) {
            throw Error(path.string() + " is missing; was pinmalloc built without libibverbs-dev?");
        }
        list += (list.empty() ? "" : ":") + (by_name ? path.filename() : path).string();
    }
    prepend("LD_PRELOAD", list);
}

std::vector<std::string> preloaded() {
    const char* variable = getenv("LD_PRELOAD");
    std::string list = variable != nullptr ? variable : "";
    std::ranges::replace(list, ':', ' ');
    std::istringstream entries(list);
    return {std::istream_iterator<std::string>(entries), {}};
}

void stop_preloading() {
    std::string kept;
    for (const std::string& entry : preloaded()) {
        if (!fs::path(entry).filename().native().starts_with("libpinmalloc"))
            kept += (kept.empty() ? "" : ":") + entry;
    }
    kept.empty() ? unsetenv("LD_PRELOAD") : setenv("LD_PRELOAD", kept.c_str(), 1);
}

}  // namespace pinmalloc::tools
