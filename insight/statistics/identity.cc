#include "insight/statistics/identity.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/setting_values.h"

namespace pinmalloc::statistics {
namespace {

std::optional<std::size_t> find_rank() {
    // Slurm's comes last: under mpirun it numbers the daemons.
    for (const char* name :
         {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "LAMRANK", "MV2_COMM_WORLD_RANK",
          "PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"}) {
        const char* text = getenv(name);
        const auto rank = parse_count(text != nullptr ? text : "");
        if (rank && *rank != unlimited) return rank;
    }
    return std::nullopt;
}

const char* find_job() {
    // The schedulers come first. Without one, the launcher may have named the job.
    for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID",
                             "COBALT_JOBID", "JOB_ID", "PMIX_NAMESPACE"}) {
        if (const char* text = getenv(name); text != nullptr && *text != '\0') return text;
    }
    return "";
}

// It must not lead to another folder.
Text as_part_of_name(const char* text) {
    Text part = format_text("%s", text);
    std::ranges::replace(part, '/', '_');
    return part;
}

Text expand(char letter, const Identity& identity) {
    switch (letter) {
        // Not 0 without a rank: under a launcher that we do not know, all would write one file.
        case 'r':
            return identity.rank ? format_text("%zu", *identity.rank)
                                 : format_text("pid%d", identity.first_pid);
        case 'p': return format_text("%d", identity.pid);
        case 'h': return as_part_of_name(identity.host.data());
        case 'j': return as_part_of_name(identity.job[0] != '\0' ? identity.job.data() : "nojob");
        case '%': return {"%"};
        default: return {'%', letter};
    }
}

}  // namespace

Identity Identity::of_this_process() {
    Identity identity{getpid(), find_rank()};
    gethostname(identity.host.data(), identity.host.size() - 1);
    snprintf(identity.job.data(), identity.job.size(), "%s", find_job());
    snprintf(identity.program.data(), identity.program.size(), "%s", program_invocation_short_name);
    return identity;
}

std::optional<Text> expand_file_name(std::string_view pattern, const Identity& identity) {
    Text name{};
    std::size_t length = 0;
    for (std::size_t i = 0; i < pattern.size(); ++i) {
        const bool escape = pattern[i] == '%' && i + 1 < pattern.size();
        const Text piece = escape ? expand(pattern[++i], identity) : Text{pattern[i]};
        const std::size_t size = strlen(piece.data());
        if (length + size >= name.size()) return std::nullopt;
        std::copy_n(piece.begin(), size, &name[length]);
        length += size;
    }
    return name;
}

}  // namespace pinmalloc::statistics
