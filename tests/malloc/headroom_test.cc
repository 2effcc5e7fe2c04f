// Reading the limits on memory, from a /proc and a /sys of the test's own.
#include "malloc/system/headroom.h"

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::heap;

namespace {

class Machine {
  public:
    Machine() {
        REQUIRE(mkdtemp(root_.data()) != nullptr);
        write("proc/meminfo",
              "MemTotal:       16777216 kB\nMemFree: 1 kB\nMemAvailable:    8388608 kB");
    }
    ~Machine() { std::filesystem::remove_all(root_); }

    void write(const std::string& path, const std::string& text) const {
        const std::filesystem::path file = root_ + "/" + path;
        std::filesystem::create_directories(file.parent_path());
        std::ofstream(file) << text << '\n';
    }
    void write(const std::string& path, Bytes number) const { write(path, std::to_string(number)); }

    Headroom read() { return limits_.read(root_.c_str()); }

  private:
    std::string root_ = std::filesystem::temp_directory_path() / "headroom.XXXXXX";
    MemoryLimits limits_;
};

}  // namespace

TEST(without_a_cgroup_the_machine_is_the_limit) {
    const Headroom headroom = Machine().read();
    REQUIRE(headroom.free == 8_GiB && headroom.used == 8_GiB);
    REQUIRE(MemoryLimits().read("/nonexistent").free == SIZE_MAX);
    REQUIRE(MemoryLimits().read().free < SIZE_MAX);
}

TEST(the_nearest_limit_of_any_ancestor_counts_and_cached_files_do_not) {
    Machine machine;
    machine.write("proc/self/cgroup", "0::/slurm/job/task");
    machine.write("proc/self/mountinfo",
                  "1 0 8:1 / / rw - ext4 /dev/sda " + std::string(3000, 'x') +
                      "\n30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
    const std::string job = "sys/fs/cgroup/slurm/job/";
    machine.write(job + "memory.max", 4_GiB);
    machine.write(job + "memory.current", 4_GiB - 1_MiB);
    machine.write(job + "memory.stat", "anon 5\ninactive_file 1048576\nactive_file 2097152");
    machine.write(job + "task/memory.max", "max");
    machine.write(job + "task/memory.high", 1_GiB);
    machine.write(job + "task/memory.current", 1_MiB);
    REQUIRE(machine.read().free == 4_MiB && machine.read().used == 4_GiB - 4_MiB);
    machine.write(job + "memory.max", "max");
    REQUIRE(machine.read().free == 1_GiB - 1_MiB);
}

TEST(version_1_is_found_beside_version_2_and_inside_a_container) {
    Machine machine;
    machine.write("proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/docker/a/job\n0::/other");
    machine.write("proc/self/mountinfo",
                  "31 1 0:27 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n"
                  "32 1 0:28 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                  "33 1 0:29 / /cg/unified rw - cgroup2 cgroup2 rw");
    machine.write("cg/memory/memory.limit_in_bytes", "9223372036854771712");
    machine.write("cg/memory/job/memory.limit_in_bytes", 1_GiB);
    machine.write("cg/memory/job/memory.usage_in_bytes", 512_MiB);
    machine.write("cg/memory/job/memory.stat", "inactive_file 7\ntotal_inactive_file 1048576");
    REQUIRE(machine.read().free == 513_MiB);
}
