// A file that a process writes again and again, and that a kill never leaves half written.
#pragma once

#include <sys/stat.h>

#include <climits>

#include "base/output.h"
#include "insight/statistics/identity.h"

namespace pinmalloc::statistics {

// A rank, the shell that wraps it and the programs that it starts all get the same name for their
// file. The biggest of them is to keep it; but the next run of the job is to replace it. So the
// file names the first process that wrote it. For as long as that one lives, the run is the same.
struct Claim {
    int first_pid = 0;
    std::uint64_t first_start = 0;  // Tells it from a later process with that id.
    int pid = 0;
    std::uint64_t size = 0;

    Text as_text() const;
};

class StatisticsFile {
  public:
    // `claim` is null where the file is not shared.
    using Writer = void (*)(Output& output, const Claim* claim);

    // A relative name starts from `directory`.
    void set_name(const char* directory, const std::optional<Text>& name);
    const char* name() const { return &path_[name_at_]; }

    // These return 0 or an errno value. Only one thread may be in any file's at a time.
    // Leaves all but a plain file alone, and one that a bigger process of this run has claimed.
    int update(Writer writer, std::uint64_t size);
    // For the last time. It also writes to a stream, a device or a link.
    int finish(Writer writer, std::uint64_t size);

  private:
    int replace(Writer writer, const Claim& claim, const struct stat* old);
    int write_in_place(Writer writer);

    std::array<char, PATH_MAX> path_{};
    std::size_t name_at_ = 0;
};

// Under the same rule.
int write_to(int descriptor, StatisticsFile::Writer writer, const Claim* claim = nullptr);

}  // namespace pinmalloc::statistics
