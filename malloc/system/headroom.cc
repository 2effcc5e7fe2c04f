#include "malloc/system/headroom.h"

#include <sys/stat.h>

#include <charconv>

#include "base/mutex.h"
#include "malloc/system/topology.h"

namespace pinmalloc::heap {
namespace {

struct Names {
    const char* limit;
    const char* throttle;
    const char* usage;
    const char* active_files;
    const char* inactive_files;
};
constexpr Names version_1_names{"memory.limit_in_bytes", "memory.memsw.limit_in_bytes",
                                "memory.usage_in_bytes", "total_active_file ",
                                "total_inactive_file "};
constexpr Names version_2_names{"memory.max", "memory.high", "memory.current", "active_file ",
                                "inactive_file "};

// Each kind of limit has numbers of its own.
enum Kind : std::uint8_t { machine, process, nodes, group, kinds };

// The sum of the numbers that follow any of the keys, wherever they stand in a line.
Bytes sum(const KernelFile& file, std::initializer_list<const char*> keys) {
    Bytes total = 0;
    file.for_each_line([&](const char* line) {
        for (const char* key : keys) {
            const char* at = strstr(line, key);
            if (at == line || (at != nullptr && at[-1] == ' '))
                total += KernelFile::number_after(key, at).value_or(0);
        }
    });
    return total;
}

bool lists_memory(char* list) {
    while (const char* name = strsep(&list, ",")) {
        if (strcmp(name, "memory") == 0) return true;
    }
    return false;
}

template <std::size_t size>
void copy(std::array<char, size>& to, const char* text) {
    to.fill('\0');
    if (strlen(text) < size) memcpy(to.data(), text, strlen(text));
}

}  // namespace

// A line reads: ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS
void MemoryLimits::find_mount(const KernelFile& root, bool version_1) {
    KernelFile(root, "proc/thread-self/mountinfo").for_each_line([&](char* line) {
        char* type = strstr(line, version_1 ? " - cgroup " : " - cgroup2 ");
        if (type == nullptr || (version_1 && !lists_memory(strrchr(type, ' ') + 1))) return;
        std::array<const char*, 5> fields{};
        for (const char*& field : fields) field = strsep(&line, " ");
        if (fields[4] == nullptr) return;
        copy(mounted_group_, strcmp(fields[3], "/") == 0 ? "" : fields[3]);
        copy(mount_point_, fields[4] + 1);
    });
    looked_for_mount_ = true;
}

void MemoryLimits::add(std::size_t limit, Bytes free) {
    if (count_ < found_.size()) found_[count_++] = {limit, free};
}

std::span<const Headroom> MemoryLimits::read(const char* root_path) {
    PINMALLOC_ASSERT(held_locks.empty());
    count_ = 0;
    const KernelFile root(root_path);
    const KernelFile memory(root, "proc/meminfo");
    const std::optional<Bytes> available = memory.field("MemAvailable:");
    if (!available) return {};
    add(machine, *available * 1_KiB);
    add_own_limits(root);
    add_nodes(root);
    add_groups(root, memory.field("MemTotal:").value_or(0) * 1_KiB);
    return {found_.data(), count_};
}

void MemoryLimits::add_own_limits(const KernelFile& root) {
    const KernelFile limits(root, "proc/thread-self/limits");
    for (const auto& [name, use] :
         {std::pair{"Max address space", "VmSize:"}, {"Max data size", "VmData:"}}) {
        const std::optional<Bytes> limit = limits.field(name);
        if (!limit) continue;
        const Bytes used =
            KernelFile(root, "proc/thread-self/status").field(use).value_or(0) * 1_KiB;
        add(kernel(SYS_getpid) * kinds + process, *limit - std::min(*limit, used));
    }
}

void MemoryLimits::add_nodes(const KernelFile& root) {
    const NodeSet bound = nodes_bound_to();
    if (bound.none()) return;
    Bytes free = 0;
    std::size_t name = 0;
    for (std::size_t node = 0; node < bound.size(); ++node) {
        if (!bound[node]) continue;
        std::array<char, 64> path{"sys/devices/system/node/node"};
        char* digits = path.data() + strlen(path.data());
        std::to_chars(digits, digits + 20, node);
        free += sum(KernelFile(KernelFile(root, path.data()), "meminfo"),
                    {"MemFree:", "Active(file):", "Inactive(file):"});
        name = name * bound.size() + node + 1;
    }
    add(name * kinds + nodes, free * 1_KiB);
}

void MemoryLimits::add_groups(const KernelFile& root, Bytes machine_size) {
    // A line reads ID:CONTROLLERS:PATH. Where both versions are mounted, v1 has the controller.
    Path own{};
    bool version_1 = false;
    KernelFile(root, "proc/thread-self/cgroup").for_each_line([&](char* line) {
        strsep(&line, ":");
        char* controllers = strsep(&line, ":");
        if (line == nullptr || version_1) return;
        const bool unified = *controllers == '\0';
        version_1 = lists_memory(controllers);
        if (version_1 || unified) copy(own, line);
    });
    if (!looked_for_mount_) find_mount(root, version_1);

    const std::size_t hidden = strlen(mounted_group_.data());
    char* rest = strncmp(own.data(), mounted_group_.data(), hidden) == 0 ? &own[hidden] : nullptr;
    const Names& names = version_1 ? version_1_names : version_2_names;
    for (KernelFile folder(root, mount_point_.data()); folder.is_open();) {
        const Bytes limit =
            std::min(KernelFile(folder, names.limit).number().value_or(SIZE_MAX),
                     KernelFile(folder, names.throttle).number().value_or(SIZE_MAX));
        if (struct stat status{};
            limit < machine_size && optional_call(SYS_fstat, folder.descriptor(), &status) == 0) {
            const Bytes room = limit + sum(KernelFile(folder, "memory.stat"),
                                           {names.active_files, names.inactive_files});
            add(status.st_ino * kinds + group,
                room - std::min(room, KernelFile(folder, names.usage).number().value_or(0)));
        }
        if (rest != nullptr) rest += strspn(rest, "/");
        if (rest == nullptr || *rest == '\0') break;
        folder.go_to(strsep(&rest, "/"));
    }
}

}  // namespace pinmalloc::heap
