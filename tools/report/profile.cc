// Reads what insight/profile/file.cc writes.
#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/message.h"
#include "base/output.h"
#include "insight/profile/fingerprint.h"
#include "tools/main/words.h"
#include "tools/report/input.h"

namespace pinmalloc::tools {
namespace {

struct Segment {
    std::uint64_t begin = 0;
    std::uint64_t offset = 0;
    std::string_view object;
};

// By their ends.
using Segments = std::map<std::uint64_t, Segment>;

bool was_rebuilt(const std::string& path, std::uint64_t fingerprint) {
    std::error_code error;
    if (fingerprint == 0 || !std::filesystem::is_regular_file(path, error)) return false;
    std::array<char, profile::fingerprinted_bytes + 1> start{};
    return !read_start_of(path.c_str(), start).empty() &&
           profile::fingerprint_of(start.data()) != fingerprint;
}

// Another build's symbols would be wrong, so such an object gets a name that opens no file. The
// ranks of a job have the same few objects.
std::string_view name_of_object(const std::string& path, std::uint64_t fingerprint) {
    static std::map<std::pair<std::string, std::uint64_t>, std::string> names;
    const auto [known, is_new] = names.try_emplace({path, fingerprint}, path);
    if (is_new && was_rebuilt(path, fingerprint)) {
        warn("%s has changed since it was profiled, so its functions have no names",
             printable(path).c_str());
        known->second += " (changed)";
    }
    return known->second;
}

[[noreturn]] void refuse(const std::string& line) {
    throw BadInput("it has a damaged line: " + line.substr(0, 60));
}

Segments parse_segments(std::string_view text) {
    Segments segments;
    for (std::string line; (line = take_line(text)) != "# end";) {
        Segment segment;
        std::uint64_t end = 0;
        std::uint64_t fingerprint = 0;
        int path = 0;
        sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64 " %n",
               &segment.begin, &end, &segment.offset, &fingerprint, &path);
        if (text.empty()) throw BadInput("it is cut off");
        if (path == 0) refuse(line);
        segment.object = name_of_object(line.substr(path), fingerprint);
        segments[end] = segment;
    }
    return segments;
}

Frames parse_frames(const char* text, const Segments& segments) {
    Frames frames;
    for (char* rest = nullptr;; text = rest) {
        const std::uint64_t address = strtoull(text, &rest, 16);
        if (rest == text) return frames;
        // A call may be its segment's last instruction.
        const auto found = segments.lower_bound(address);
        if (found == segments.end() || address <= found->second.begin) {
            frames.push_back({{}, address});
        } else {
            const Segment& segment = found->second;
            frames.push_back({segment.object, address - segment.begin + segment.offset});
        }
    }
}

}  // namespace

std::vector<Stack> parse_profile(std::string_view text) {
    const std::size_t maps_at = text.find("MAPPED_LIBRARIES:");
    if (maps_at == std::string_view::npos) throw BadInput("it is cut off");
    std::string_view maps = text.substr(maps_at);
    take_line(maps);
    const Segments segments = parse_segments(maps);

    std::vector<Stack> stacks;
    Stack next;
    for (text = text.substr(0, maps_at); !text.empty();) {
        const std::string line(take_line(text));
        if (line.empty() || line[0] == '#') {
            sscanf(line.c_str(), "# exit %" SCNu64 " released %" SCNu64 " lost %" SCNu64,
                   &next.amounts.exit_bytes, &next.amounts.released_bytes,
                   &next.amounts.lost_registrations);
            continue;
        }
        int frames = 0;
        sscanf(line.c_str(), "%" SCNu64 ": %" SCNu64 " [%*u: %*u] @%n", &next.amounts.blocks,
               &next.amounts.bytes, &frames);
        if (frames == 0) refuse(line);
        next.frames = parse_frames(&line[frames], segments);
        stacks.push_back(std::move(next));
        next = {};
    }
    return stacks;
}

}  // namespace pinmalloc::tools
