// Finding a program, starting it, and what can be told of it from its file.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace pinmalloc::tools {

// The file that execvp finds under `name`, or the interpreter of that script. Empty if none.
std::string executable_behind(const std::string& name);

// execvp, which throws an Error with a shell's status.
[[noreturn]] void execute(char** command);

// The shell leaves the tilde of --option=~/name alone.
std::string expand_tilde(const std::string& path);

// Why the loader will ignore LD_PRELOAD for it, such as "is set-uid".
std::optional<std::string> obstacle_to_preloading(const std::string& path);

struct Linkage {
    std::vector<std::string> libraries;  // That it names itself.
    std::vector<std::string> symbols;    // That it exports, or cannot do without.
};
Linkage linkage_of(const std::string& path);

}  // namespace pinmalloc::tools
