#include "tools/report/input.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "base/units.h"
#include "tools/report/json_value.h"

namespace pinmalloc::tools {
namespace {

constexpr std::string_view text_title = "pinmalloc: statistics of ";
constexpr std::string_view profile_title = "heap profile:";
constexpr const char* foreign = "it holds no statistics or profile of pinmalloc";

std::string read_file(const std::string& name) {
    const auto close = [](FILE* stream) { fclose(stream); };
    const std::unique_ptr<FILE, decltype(close)> file(
        fopen(name == "-" ? "/dev/stdin" : name.c_str(), "re"));
    if (!file) throw BadInput(strerror(errno));
    std::string text;
    std::array<char, 16_KiB> chunk;
    while (const std::size_t length = fread(chunk.data(), 1, chunk.size(), file.get())) {
        // A wildcard may have taken in a core file of many gigabytes.
        if (memchr(chunk.data(), '\0', length) != nullptr)
            throw BadInput("it is binary, compressed or in UTF-16, and not plain text");
        text.append(chunk.data(), length);
    }
    if (ferror(file.get()) != 0) throw BadInput(strerror(errno));
    return text;
}

std::string_view trim_front(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// The members of one object, with their types checked. Null counts as missing.
class Members {
  public:
    explicit Members(const json_t* object) : object_(object) {}

    std::optional<std::uint64_t> number(const char* key) const {
        const json_t* value = find(key);
        if (value == nullptr) return std::nullopt;
        if (json_is_integer(value) && json_integer_value(value) >= 0)
            return json_integer_value(value);
        const double real = json_is_real(value) ? json_real_value(value) : -1;
        if (real >= 0 && real < 0x1p63 && real == std::floor(real)) return real;
        refuse(key, "a whole number of 0 or more");
    }

    std::optional<bool> boolean(const char* key) const {
        const json_t* value = find(key);
        if (value == nullptr) return std::nullopt;
        if (!json_is_boolean(value)) refuse(key, "true or false");
        return json_is_true(value);
    }

    std::string text(const char* key) const {
        const json_t* value = find(key);
        if (value == nullptr) return {};
        if (!json_is_string(value)) refuse(key, "a string");
        return json_string_value(value);
    }

  private:
    const json_t* find(const char* key) const {
        const json_t* value = json_object_get(object_, key);
        return json_is_null(value) ? nullptr : value;
    }
    [[noreturn]] static void refuse(const std::string& key, const char* wanted) {
        throw BadInput('"' + key + "\" is not " + wanted);
    }

    const json_t* object_;
};

Process as_process(const json_t* object) {
    const Members members(object);
    Process process{.file = {},
                    .pid = members.number("pid").value_or(0),
                    .rank = members.number("rank"),
                    .host = members.text("host"),
                    .job = members.text("job"),
                    .program = members.text("program"),
                    .loading = members.text("loading"),
                    .coverage = members.number("coverage"),
                    .handler_registered = members.boolean("handler_registered"),
                    .finished = members.boolean("finished").value_or(true),
                    .values = {}};
    for (const Figure& figure : figures) {
        if (const auto value = members.number(figure.name)) {
            process.values[figure.id] = *value;
        } else if (figure.since_version == 1) {
            throw BadInput(std::string("it is cut off or damaged: ") + figure.name + " is missing");
        }
    }
    return process;
}

Json take_json(std::string_view& text, json_error_t& error) {
    Json value(json_loadb(text.data(), text.size(),
                          JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES,
                          &error));
    if (value) text.remove_prefix(error.position);
    return value;
}

// The text format has a title, and then lines of a key and a JSON value.
Json take_text_record(std::string_view& text, std::string_view label) {
    Json object(json_object());
    const auto set = [&](std::string_view key, json_t* value) {
        json_object_set_new(object.get(), std::string(key).c_str(), value);
    };
    const std::string_view title = take_line(text).substr(text_title.size());
    const std::size_t name_end = std::min(title.rfind(" (process "), title.size());
    std::int64_t pid = 0;
    std::int64_t rank = 0;
    const int found = sscanf(std::string(title.substr(name_end)).c_str(),
                             " (process %" SCNd64 ", rank %" SCNd64, &pid, &rank);
    set("program", json_stringn(title.data(), name_end));
    set("pid", json_integer(pid));
    if (found == 2) set("rank", json_integer(rank));

    for (std::size_t width = 0;;) {
        const std::string_view labelled = trim_front(text);
        std::string_view rest =
            !label.empty() && labelled.starts_with(label) ? labelled.substr(label.size()) : text;
        if (rest.find_first_of(" \t") != 0) break;
        // The values end in one column, so a last line that is shorter has lost digits.
        if (rest.find('\n') == std::string_view::npos && rest.size() < width) break;
        const std::string_view whole_line = take_line(rest);
        text = rest;
        width = whole_line.size();
        const std::string_view line = trim_front(whole_line);
        const std::string_view key = line.substr(0, line.find_first_of(" \t"));
        const std::string_view value = line.substr(key.size());
        json_t* parsed = json_loadb(value.data(), value.size(), JSON_DECODE_ANY, nullptr);
        set(key, parsed != nullptr ? parsed : json_stringn(value.data(), value.size()));
    }
    return object;
}

// An array is what `jq -s` makes of many files.
void add_records(json_t* value, std::vector<Process>& processes) {
    for (std::size_t i = 0; i < json_array_size(value); ++i)
        add_records(json_array_get(value, i), processes);
    if (json_object_get(value, "heap_used_bytes") != nullptr)
        processes.push_back(as_process(value));
}

// What stands before a record on its line, such as the rank from `srun --label`.
std::string_view take_label(std::string_view& text) {
    constexpr std::size_t longest = 200;
    std::string_view start = text.substr(0, longest);
    const std::string_view line = take_line(start);
    const std::size_t length = std::min(line.find(text_title), line.find(R"({"pid": )"));
    if (text[0] == '{' || length == std::string_view::npos) return {};
    text.remove_prefix(length);
    return line.substr(0, length);
}

// Other lines may stand between the records, as they do in a job's standard error.
std::vector<Process> parse_records(std::string_view text) {
    std::vector<Process> processes;
    std::string problem;
    while (!(text = trim_front(text)).empty()) {
        json_error_t error{};
        const std::string_view label = take_label(text);
        if (text.starts_with(text_title)) {
            add_records(take_text_record(text, label).get(), processes);
            problem = "it is cut off";
        } else if (text[0] != '{' && text[0] != '[') {
            take_line(text);
        } else if (const Json value = take_json(text, error)) {
            add_records(value.get(), processes);
        } else {
            problem = json_error_code(&error) == json_error_premature_end_of_input
                          ? "it is cut off"
                          : std::string("it is not valid JSON: ") + error.text;
            if (take_line(text).starts_with(R"({"pid")")) throw BadInput(problem);
        }
    }
    if (processes.empty()) throw BadInput(problem.empty() ? foreign : problem);
    return processes;
}

}  // namespace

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
    text = trim_front(text);
    if (text.empty()) throw BadInput("it is empty");

    Input input;
    if (text.starts_with(profile_title)) {
        take_line(text);
        const std::string_view comment = take_line(text);
        if (!comment.starts_with(statistics_comment))
            throw BadInput("it is cut off, or another allocator's profile");
        input.profile = parse_profile(text);
        text = comment.substr(statistics_comment.size());
    }
    input.processes = parse_records(text);
    for (Process& process : input.processes) process.file = file;
    return input;
}

}  // namespace pinmalloc::tools
