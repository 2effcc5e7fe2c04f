// Reading the limits on memory, from a /proc and a /sys of the test's own.
#include "malloc/system/headroom.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include "base/huge_page_mode.h"
#include "malloc/system/ledger.h"
#include "tests/support/concurrency.h"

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

    Bytes least_free() {
        return std::ranges::min(limits_.read(root_.c_str()), {}, &Headroom::free).free;
    }
    HugePageMode huge_pages() const { return huge_page_mode(root_.c_str()); }

  private:
    std::string root_ = std::filesystem::temp_directory_path() / "headroom.XXXXXX";
    MemoryLimits limits_;
};

}  // namespace

TEST(without_a_cgroup_the_machine_is_the_limit) {
    REQUIRE(Machine().least_free() == 8_GiB);
    REQUIRE(MemoryLimits().read("/nonexistent").empty() && !MemoryLimits().read().empty());
}

TEST(the_nearest_limit_of_any_ancestor_counts_and_cached_files_do_not) {
    Machine machine;
    machine.write("proc/thread-self/cgroup", "0::/slurm/job/task");
    machine.write("proc/thread-self/mountinfo",
                  "1 0 8:1 / / rw - ext4 /dev/sda " + std::string(3000, 'x') +
                      "\n30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
    const std::string job = "sys/fs/cgroup/slurm/job/";
    machine.write(job + "memory.max", 4_GiB);
    machine.write(job + "memory.current", 4_GiB - 1_MiB);
    machine.write(job + "memory.stat", "anon 5\ninactive_file 1048576\nactive_file 2097152");
    machine.write(job + "task/memory.max", "max");
    machine.write(job + "task/memory.high", 1_GiB);
    machine.write(job + "task/memory.current", 1_MiB);
    REQUIRE(machine.least_free() == 4_MiB);
    machine.write(job + "memory.max", "max");
    REQUIRE(machine.least_free() == 1_GiB - 1_MiB);
}

TEST(version_1_is_found_beside_version_2_and_inside_a_container) {
    Machine machine;
    machine.write("proc/thread-self/cgroup", "5:cpu,cpuacct:/\n4:memory:/docker/a/job\n0::/other");
    machine.write("proc/thread-self/mountinfo",
                  "31 1 0:27 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n"
                  "32 1 0:28 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                  "33 1 0:29 / /cg/unified rw - cgroup2 cgroup2 rw");
    machine.write("cg/memory/memory.limit_in_bytes", "9223372036854771712");
    machine.write("cg/memory/job/memory.limit_in_bytes", 1_GiB);
    machine.write("cg/memory/job/memory.usage_in_bytes", 512_MiB);
    machine.write("cg/memory/job/memory.stat", "inactive_file 7\ntotal_inactive_file 1048576");
    REQUIRE(machine.least_free() == 513_MiB);
}

TEST(the_limits_on_address_space_and_data_count) {
    Machine machine;
    machine.write("proc/thread-self/status", "VmSize:\t 1048576 kB\nVmData:\t    1024 kB");
    machine.write("proc/thread-self/limits",
                  "Max data size     unlimited unlimited\nMax address space 3221225472 unlimited");
    REQUIRE(machine.least_free() == 2_GiB);
    machine.write("proc/thread-self/limits", "Max data size     3145728 unlimited");
    REQUIRE(machine.least_free() == 2_MiB);
}

TEST_WITH(ranks_together_keep_a_quarter_in_whatever_order_they_ask, 4, 60) {
    const std::array limit{Headroom{static_cast<std::size_t>(getpid()), 4_GiB}};
    // Each rank asks, and then waits for all later ones.
    const auto rank = [&](Bytes number, Bytes kept, const auto& next) -> void {
        const Bytes wanted =
            std::array{2_GiB, 100_MiB, 1_GiB / (number + 1), 10_MiB * (number + 1)}[round];
        const Bytes share = Ledger().claim(limit, wanted, 0);
        REQUIRE(share <= wanted && share <= 1_GiB / (number + 1) &&
                kept + share <= 1_GiB + number * 1_MiB);
        REQUIRE(share == wanted || kept + wanted > 1_GiB - number * 1_MiB ||
                wanted > 1_GiB / (number + 1));
        if (number < 24)
            REQUIRE(test::status_of_child([&] { next(number + 1, kept + share, next); }) == 0);
    };
    REQUIRE(test::status_of_child([&] { rank(0, 0, rank); }) == 0);
    REQUIRE(Ledger().claim(limit, 2_GiB, 0) == 1_GiB);  // They have exited.
}

TEST(the_mode_of_huge_pages_is_that_of_the_largest_size_in_use) {
    const Machine machine;
    machine.write("enabled", "[always] madvise never");
    machine.write("hpage_pmd_size", 512_MiB);
    REQUIRE(machine.huge_pages() == HugePageMode::always);
    machine.write("hugepages-524288kB/enabled", "always inherit madvise [never]");
    REQUIRE(machine.huge_pages() == HugePageMode::never);
    machine.write("hugepages-2048kB/enabled", "always inherit [madvise] never");
    REQUIRE(machine.huge_pages() == HugePageMode::on_advice);
    machine.write("hugepages-524288kB/enabled", "always [inherit] madvise never");
    REQUIRE(machine.huge_pages() == HugePageMode::always);
}

TEST(a_descriptor_that_the_program_has_taken_over_is_not_closed) {
    int number = -1;
    {
        const KernelFile file("/dev/null");
        number = static_cast<int>(file.descriptor());
        REQUIRE(close(number) == 0 && open("/dev/null", O_RDONLY) == number);
    }
    REQUIRE(close(number) == 0 && KernelFile("/dev/null").descriptor() == number);
    REQUIRE(close(number) != 0);
}
