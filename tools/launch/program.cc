#include "tools/launch/program.h"

#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "tools/launch/preload.h"
#include "tools/main/commands.h"

namespace pinmalloc::tools {
namespace {

using Obstacle = std::optional<std::string>;

bool is_executable(const std::string& path) {
    struct stat file {};
    return stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) &&
           access(path.c_str(), X_OK) == 0;
}

std::string search_path(const std::string& name) {
    if (name.find('/') != std::string::npos) return name;
    const char* path = getenv("PATH");
    std::istringstream directories(std::string(path != nullptr ? path : "/bin:/usr/bin") + ":");
    for (std::string directory; std::getline(directories, directory, ':');) {
        std::string candidate = std::filesystem::path(directory) / name;
        if (is_executable(candidate)) return candidate;
    }
    return {};
}

// All zeros past the end of the file.
template <typename T>
T read_at(const std::string& path, std::uint64_t offset) {
    T value{};
    std::ifstream file(path, std::ios::binary);
    file.seekg(static_cast<std::streamoff>(offset))
        .read(reinterpret_cast<char*>(&value), sizeof value);
    return value;
}

std::string interpreter_of(const std::string& path) {
    const auto start = read_at<std::array<char, 256>>(path, 0);
    if (start[0] != '#' || start[1] != '!') return {};
    std::string interpreter;
    std::istringstream(std::string(start.begin() + 2, start.end())) >> interpreter;
    return interpreter;
}

Obstacle gains_privileges(const std::string& path) {
    struct stat file {};
    struct statvfs mount {};
    if (stat(path.c_str(), &file) != 0 || statvfs(path.c_str(), &mount) != 0) return {};
    if ((mount.f_flag & ST_NOSUID) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) return {};
    if ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) return "is set-uid";
    if ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) return "is set-gid";
    if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
        return "has file capabilities";
    }
    return {};
}

// Empty for a static program, and for the loader itself.
std::string loader_of(const std::string& path) {
    const auto header = read_at<ElfW(Ehdr)>(path, 0);
    for (std::uint64_t i = 0; i < header.e_phnum; ++i) {
        const auto segment = read_at<ElfW(Phdr)>(path, header.e_phoff + i * header.e_phentsize);
        if (segment.p_type != PT_INTERP) continue;
        const auto name = read_at<std::array<char, PATH_MAX>>(path, segment.p_offset);
        return {name.data(), strnlen(name.data(), name.size())};
    }
    return {};
}

Obstacle has_no_loader_for_us(const std::string& path) {
    const auto header = read_at<ElfW(Ehdr)>(path, 0);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
    const auto ours = read_at<ElfW(Ehdr)>(own_path(), 0);
    if (header.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] || header.e_machine != ours.e_machine) {
        return "is built for another architecture";
    }
    std::error_code ignored;
    if (!loader_of(path).empty()) return {};
    if (std::filesystem::equivalent(path, loader_of(own_path()), ignored)) return {};
    return "is statically linked";
}

template <typename T>
std::vector<T> read_section(const std::string& path, const ElfW(Shdr) & section) {
    if (section.sh_size > std::filesystem::file_size(path)) return {};
    std::vector<T> entries(section.sh_size / sizeof(T));
    std::ifstream(path, std::ios::binary)
        .seekg(static_cast<std::streamoff>(section.sh_offset))
        .read(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(T));
    return entries;
}

}  // namespace

std::string executable_behind(const std::string& name) {
    constexpr int deepest_script = 5;  // As in the kernel.
    std::string path = search_path(name);
    for (int depth = 0; depth <= deepest_script && is_executable(path); ++depth) {
        const std::string interpreter = interpreter_of(path);
        if (interpreter.empty()) return path;
        path = interpreter;
    }
    return {};
}

Obstacle obstacle_to_preloading(const std::string& path) {
    const Obstacle obstacle = gains_privileges(path);
    return obstacle ? obstacle : has_no_loader_for_us(path);
}

Linkage linkage_of(const std::string& path) {
    const auto header = read_at<ElfW(Ehdr)>(path, 0);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};
    const auto section_at = [&](std::uint64_t index) {
        return read_at<ElfW(Shdr)>(path, header.e_shoff + index * header.e_shentsize);
    };
    Linkage linkage;
    for (std::uint64_t i = 0; i < header.e_shnum; ++i) {
        const ElfW(Shdr) section = section_at(i);
        if (section.sh_type != SHT_DYNAMIC && section.sh_type != SHT_DYNSYM) continue;
        std::vector<char> names = read_section<char>(path, section_at(section.sh_link));
        names.push_back('\0');
        const auto name_at = [&](std::size_t at) { return &names[std::min(at, names.size() - 1)]; };
        if (section.sh_type == SHT_DYNAMIC) {
            for (const auto& entry : read_section<ElfW(Dyn)>(path, section)) {
                if (entry.d_tag == DT_NEEDED)
                    linkage.libraries.emplace_back(name_at(entry.d_un.d_val));
            }
            continue;
        }
        for (const auto& symbol : read_section<ElfW(Sym)>(path, section)) {
            const bool optional =
                symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_WEAK;
            if (!optional) linkage.symbols.emplace_back(name_at(symbol.st_name));
        }
    }
    return linkage;
}

void execute(char** command) {
    execvp(command[0], command);
    const int error = errno;
    throw Error(std::string("cannot run ") + command[0] + ": " + strerror(error),
                error == ENOENT ? not_found : cannot_execute);
}

std::string expand_tilde(const std::string& path) {
    const char* home = getenv("HOME");
    return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

}  // namespace pinmalloc::tools
