#include "malloc/system/headroom.h"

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

Headroom of_machine(const KernelFile& root) {
    std::optional<Bytes> total;
    std::optional<Bytes> available;
    KernelFile(root, "proc/meminfo").for_each_line([&](const char* line) {
        if (!total) total = KernelFile::number_after("MemTotal:", line);
        if (!available) available = KernelFile::number_after("MemAvailable:", line);
    });
    if (!total || !available) return {};
    return {*available * 1_KiB, (*total - std::min(*total, *available)) * 1_KiB};
}

Headroom of_group(const KernelFile& group, const Names& names, Bytes machine_size) {
    const Bytes limit = std::min(KernelFile(group, names.limit).number().value_or(SIZE_MAX),
                                 KernelFile(group, names.throttle).number().value_or(SIZE_MAX));
    if (limit >= machine_size) return {};
    Bytes used = KernelFile(group, names.usage).number().value_or(0);
    KernelFile(group, "memory.stat").for_each_line([&](const char* line) {
        for (const char* key : {names.active_files, names.inactive_files}) {
            used -= std::min(used, KernelFile::number_after(key, line).value_or(0));
        }
    });
    return {limit - std::min(limit, used), used};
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
    KernelFile(root, "proc/self/mountinfo").for_each_line([&](char* line) {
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

Headroom MemoryLimits::read(const char* root_path) {
    const KernelFile root(root_path);
    Headroom nearest = of_machine(root);
    const Bytes machine_size = nearest.free + nearest.used;

    // A line reads ID:CONTROLLERS:PATH. Where both versions are mounted, v1 has the controller.
    Path own{};
    bool version_1 = false;
    KernelFile(root, "proc/self/cgroup").for_each_line([&](char* line) {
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
    for (KernelFile group(root, mount_point_.data()); group.is_open();) {
        const Headroom here =
            of_group(group, version_1 ? version_1_names : version_2_names, machine_size);
        if (here.free < nearest.free) nearest = here;
        if (rest != nullptr) rest += strspn(rest, "/");
        if (rest == nullptr || *rest == '\0') break;
        group.go_to(strsep(&rest, "/"));
    }
    return nearest;
}

}  // namespace pinmalloc::heap
