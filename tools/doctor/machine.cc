#include "tools/doctor/machine.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <linux/io_uring.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/huge_page_mode.h"
#include "base/lockable.h"
#include "base/setting_kinds.h"
#include "base/settings.h"
#include "base/userfaultfd.h"

namespace pinmalloc::tools {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
    std::string line;
    std::getline(std::ifstream(path), line);
    return line;
}

std::vector<fs::path> entries_of(const fs::path& directory) {
    std::error_code missing;
    std::vector<fs::path> entries(fs::directory_iterator(directory, missing), {});
    std::ranges::sort(entries);
    return entries;
}

Finding lockable_memory() {
    const std::string name = "lockable memory";
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (lockable_bytes() == SIZE_MAX) return {name, "unlimited"};
    const std::string size = kind::Size::show(limit.rlim_cur).data();
    if (limit.rlim_cur >= 1_GiB) return {name, size};
    return {name, size + ", so few buffers can stay registered", Verdict::warning,
            limit.rlim_max > limit.rlim_cur
                ? "run `ulimit -l hard` before the program"
                : "have root add `* - memlock unlimited` to /etc/security/limits.conf, and log in "
                  "again; under Docker, pass --ulimit memlock=-1"};
}

Finding verbs_device(const fs::path& uverbs) {
    const std::string device = first_line(uverbs / "ibdev");
    const std::string name = "verbs device " + device;
    const fs::path node = "/dev/infiniband" / uverbs.filename();
    if (access(node.c_str(), R_OK | W_OK) != 0) {
        return {name, node.string() + ": " + strerror(errno), Verdict::warning,
                "install rdma-core, whose udev rules open it; in a container, pass the device in"};
    }
    for (const fs::path& port : entries_of(fs::path("/sys/class/infiniband") / device / "ports")) {
        if (first_line(port / "state").ends_with(": ACTIVE")) {
            return {name, "port " + port.filename().string() + " is active"};
        }
    }
    return {name, "no port is active", Verdict::warning,
            "check the link, and on InfiniBand that a subnet manager runs"};
}

std::vector<Finding> verbs_devices() {
    std::vector<Finding> devices;
    for (const fs::path& entry : entries_of("/sys/class/infiniband_verbs")) {
        if (entry.filename().string().starts_with("uverbs")) devices.push_back(verbs_device(entry));
    }
    if (!devices.empty()) return devices;
    return {{"verbs devices", "none", Verdict::warning,
             "only RDMA needs one: load the adapter's driver and ib_uverbs, or make a software "
             "device with `rdma link add rxe0 type rxe netdev INTERFACE`"}};
}

Finding io_uring() {
    io_uring_params parameters{};
    const auto ring = static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters));
    if (ring < 0) {
        return {"io_uring", std::string("no ring: ") + strerror(errno), Verdict::warning,
                "only the cache's io_uring back end needs it: use Linux 5.19 or later, set the "
                "sysctl kernel.io_uring_disabled to 0, and allow it in any seccomp profile"};
    }
    char byte = 0;  // Not static: Linux 6.1 pins no page of a mapped file, even a private copy.
    iovec buffer{&byte, sizeof byte};
    const bool pinned =
        syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1) == 0;
    const std::string error = strerror(errno);
    close(ring);
    if (pinned) return {"io_uring", "pins buffers"};
    return {"io_uring", "cannot pin a page: " + error, Verdict::warning,
            "raise the lockable memory, which all your processes share"};
}

Finding userfaultfd() {
    const std::string name = "userfaultfd";
    const Switch wanted = settings().cache_userfaultfd;
    if (wanted == Switch::off) return {name, "turned off"};
    const Userfaultfd opened =
        wanted == Switch::on ? open_userfaultfd() : open_userfaultfd_warily();
    if (opened.file >= 0) {
        close(opened.file);
        return {name, "watches the caches"};
    }
    const std::string detail = std::string(opened.refused) + ": " + strerror(-opened.file) +
                               ", so inline system calls stay unseen";
    if (wanted != Switch::on) return {name, detail};
    return {name, detail, Verdict::warning,
            "use Linux 5.11 or later (6.10 on AArch64), and allow userfaultfd and close_range in "
            "any seccomp profile"};
}

Finding huge_pages() {
    const std::string name = "transparent huge pages";
    const HugePageMode mode = huge_page_mode();
    if (settings().huge_pages == Switch::off) return {name, "none: PINMALLOC_HUGE_PAGES is off"};
    if (mode == HugePageMode::never) {
        return {name, "none, so large buffers are slower to touch and to pin", Verdict::warning,
                "have root write madvise to /sys/kernel/mm/transparent_hugepage/enabled"};
    }
    if (prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1) {
        return {name, "none: this process has inherited PR_SET_THP_DISABLE", Verdict::warning,
                "have the launcher leave that out"};
    }
    const std::string system = mode == HugePageMode::always ? "always" : "madvise";
    if (settings().huge_pages == Switch::on) return {name, system + ": for the whole heap"};
    const bool spares_rings = lockable_bytes() < lockable_for_huge_pages;
    return {name,
            system + ": for what is used densely" +
                (spares_rings
                     ? ", but not in a program with an io_uring, which would be charged for them"
                     : "")};
}

}  // namespace

Section examine_machine() {
    Section section{"machine", verbs_devices()};
    section.findings.insert(section.findings.end(),
                            {lockable_memory(), io_uring(), userfaultfd(), huge_pages()});
    return section;
}

}  // namespace pinmalloc::tools
