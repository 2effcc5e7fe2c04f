#include "tools/report/input.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/units.h"

namespace pinmalloc::tools {
namespace {

constexpr std::string_view profile_title = "heap profile:";

std::string read_file(const std::string& name) {
    const auto close = [](FILE* stream) { fclose(stream); };
    const std::unique_ptr<FILE, decltype(close)> file(
        fopen(name == "-" ? "/dev/stdin" : name.c_str(), "re"));
    if (!file) throw BadInput(strerror(errno));
    constexpr std::size_t header_size = 16;
    std::string text;
    std::array<char, 16_KiB> chunk;
    while (const std::size_t length = fread(chunk.data(), 1, chunk.size(), file.get())) {
        // A wildcard may have taken in a core file of many gigabytes.
        if (text.empty() && memchr(chunk.data(), '\0', std::min(length, header_size)) != nullptr)
            throw BadInput("it is binary, compressed or in UTF-16, and not plain text");
        // A crash, or several writers on NFS, may leave a hole in a log.
        std::ranges::replace(chunk, '\0', '\n');
        text.append(chunk.data(), length);
    }
    if (ferror(file.get()) != 0) throw BadInput(strerror(errno));
    return text;
}

std::string_view trim_front(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

}  // namespace

std::string label(const Process& process) {
    return (process.rank ? "rank " + std::to_string(*process.rank)
                         : "process " + std::to_string(process.pid)) +
           (process.host.empty() ? "" : " on " + process.host);
}

std::string_view take_line(std::string_view& text) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
}

Input read_input(const std::string& file) {
    constexpr std::string_view byte_order_mark = "\ufeff";
    constexpr std::string_view statistics_comment = "# pinmalloc ";
    const std::string contents = read_file(file);
    std::string_view text = contents;
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    if (trim_front(text).empty()) throw BadInput("it is empty");

    Input input;
    if (trim_front(text).starts_with(profile_title)) {
        take_line(text = trim_front(text));
        const std::string_view comment = take_line(text);
        if (!comment.starts_with(statistics_comment))
            throw BadInput("it is cut off, or another allocator's profile");
        input.profile = parse_profile(text);
        input.has_shortened_stacks = text.starts_with("# shortened ");
        text = comment.substr(statistics_comment.size());
    }
    parse_records(text, input);
    for (Process& process : input.processes) process.file = file;
    return input;
}

}  // namespace pinmalloc::tools
