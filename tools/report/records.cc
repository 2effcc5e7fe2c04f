// Finds the records of statistics in a text, which may be a whole job's standard error. A damaged
// record loses only itself, and no byte is read more than a few times.
#include <algorithm>
#include <cctype>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <functional>
#include <utility>

#include "tools/report/input.h"
#include "tools/report/json_value.h"

namespace pinmalloc::tools {
namespace {

constexpr std::string_view text_title = "pinmalloc: statistics of ";
constexpr std::string_view json_title = R"({"pid": )";
constexpr const char* cut_off = "it is cut off";

// Up to the first record that starts after `from`, or the line's end if that is sooner.
std::string_view up_to_record(std::string_view text, std::size_t from = 0) {
    std::size_t end = from;
    while (end < text.size() && text[end] != '\n' && !text.substr(end).starts_with(text_title) &&
           !text.substr(end).starts_with(json_title)) {
        ++end;
    }
    return text.substr(0, end);
}

// The members of one object, with their types checked. Null counts as missing.
class Members {
  public:
    explicit Members(const json_t* object) : object_(object) {}

    std::optional<std::uint64_t> number(const char* key) const {
        const json_t* value = find(key);
        return value != nullptr ? std::optional(as_number(key, value)) : std::nullopt;
    }

    std::vector<std::uint64_t> numbers(const char* key) const {
        const json_t* list = find(key);
        if (list != nullptr && !json_is_array(list)) refuse(key, "a list");
        std::vector<std::uint64_t> values(json_array_size(list));
        for (std::size_t i = 0; i < values.size(); ++i)
            values[i] = as_number(key, json_array_get(list, i));
        return values;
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
    static std::uint64_t as_number(const char* key, const json_t* value) {
        if (json_is_integer(value) && json_integer_value(value) >= 0)
            return json_integer_value(value);
        const double real = json_is_real(value) ? json_real_value(value) : -1;
        if (real >= 0 && real < 0x1p63 && real == std::floor(real)) return real;
        refuse(key, "a whole number of 0 or more");
    }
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
                    .fed_stacks = members.text("fed_stacks"),
                    .loading = members.text("loading"),
                    .coverage = members.number("coverage"),
                    .handler_registered = members.boolean("handler_registered"),
                    .finished = members.boolean("finished").value_or(true),
                    .snapshot = members.number("snapshot"),
                    .step_nanoseconds = members.number("step_nanoseconds").value_or(0),
                    .used_by_step = members.numbers("used_bytes_by_step"),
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

// An array is what `jq -s` makes of many files.
void add_values(json_t* value, const std::function<void(const json_t*)>& add) {
    for (std::size_t i = 0; i < json_array_size(value); ++i)
        add_values(json_array_get(value, i), add);
    if (json_object_get(value, "heap_used_bytes") != nullptr) add(value);
}

class Scanner {
  public:
    explicit Scanner(std::string_view text) : rest_(text), counted_(text.data()) {}

    void scan(Input& input) {
        while (!rest_.empty()) {
            // What stands before a record on its line, such as the rank from `srun --label`.
            const std::string_view label = up_to_record(rest_);
            const std::size_t first = label.find_first_not_of(" \t\r");
            const bool ends_line = label.size() == rest_.size() || rest_[label.size()] == '\n';
            const char* const end = label.data() + label.size();
            start_ = rest_.data();
            if (first != std::string_view::npos &&
                (label[first] == '{' || (label[first] == '[' && ends_line))) {
                if (take_json(input, label.size(), false)) continue;
            }
            rest_.remove_prefix(end - rest_.data());
            if (ends_line) {
                take_line(rest_);
            } else if (rest_.starts_with(text_title)) {
                add(input, take_text_record(label).get());
            } else if (const std::size_t length = up_to_record(rest_, 1).size();
                       !take_json(input, length, true)) {
                rest_.remove_prefix(length);
            }
        }
        if (!input.processes.empty()) return;
        throw BadInput(!input.damaged.empty() ? input.damaged.front().reason : why_nothing_);
    }

  private:
    void note_damage(Input& input, const std::string& reason) {
        line_ += std::count(std::exchange(counted_, start_), start_, '\n');
        input.damaged.push_back({line_, reason});
    }

    void add(Input& input, const json_t* record) {
        try {
            input.processes.push_back(as_process(record));
        } catch (const BadInput& problem) {
            note_damage(input, problem.what());
        }
    }

    // Takes every value that starts in the next `length` bytes. One may run on over many lines,
    // but not over text that an earlier one has failed in. Returns false at one that fails.
    bool take_json(Input& input, std::size_t length, bool is_ours) {
        const char* const end = rest_.data() + length;
        do {
            const std::size_t allowed =
                rest_.data() < failed_up_to_ ? end - rest_.data() : rest_.size();
            json_error_t error{};
            const Json value(json_loadb(rest_.data(), allowed,
                                        JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error));
            const std::size_t read = std::min<std::size_t>(error.position, allowed);
            if (!value) {
                failed_up_to_ = std::max(failed_up_to_, rest_.data() + read);
                const bool ends_early =
                    json_error_code(&error) == json_error_premature_end_of_input;
                why_nothing_ =
                    ends_early ? cut_off : std::string("it is not valid JSON: ") + error.text;
                if (is_ours) note_damage(input, ends_early ? cut_off : "it is cut off or damaged");
                return false;
            }
            add_values(value.get(), [&](const json_t* record) { add(input, record); });
            rest_.remove_prefix(read);
        } while (!is_ours && rest_.data() < end);
        return true;
    }

    // The text format has a title, and then lines of a key and a JSON value.
    Json take_text_record(std::string_view label) {
        Json object(json_object());
        const auto set = [&](std::string_view key, json_t* value) {
            json_object_set_new(object.get(), std::string(key).c_str(), value);
        };
        const std::string_view title = up_to_record(rest_, 1).substr(text_title.size());
        rest_.remove_prefix(text_title.size() + title.size());
        const std::size_t name_end = std::min(title.rfind(" (process "), title.size());
        std::int64_t pid = 0;
        std::int64_t rank = 0;
        const int found = sscanf(std::string(title.substr(name_end)).c_str(),
                                 " (process %" SCNd64 ", rank %" SCNd64, &pid, &rank);
        set("program", json_stringn(title.data(), name_end));
        set("pid", json_integer(pid));
        if (found == 2) set("rank", json_integer(rank));

        // What stood before the title may be no label, but the rest of a record that was cut off.
        const std::string labelled = "\n" + std::string(label) + "  ";
        if (!rest_.starts_with(labelled) || rest_.size() == labelled.size() ||
            islower(static_cast<unsigned char>(rest_[labelled.size()])) == 0) {
            label = {};
        }
        for (std::size_t width = 0; rest_.starts_with('\n');) {
            std::string_view line = up_to_record(rest_.substr(1));
            const std::string_view after = rest_.substr(1 + line.size());
            if (line.starts_with(label)) line.remove_prefix(label.size());
            const std::size_t indent = line.find_first_not_of(" \t\r");
            if (indent == 0 || indent == std::string_view::npos) break;
            // The values end in one column, so a last line that is shorter has lost digits.
            if (!after.starts_with('\n') && line.size() < width) break;
            width = line.size() - (line.ends_with('\r') ? 1 : 0);
            rest_ = after;
            const std::string_view key =
                line.substr(indent, line.find_first_of(" \t", indent) - indent);
            const std::string_view value = line.substr(indent + key.size());
            json_t* parsed = json_loadb(value.data(), value.size(), JSON_DECODE_ANY, nullptr);
            set(key, parsed != nullptr ? parsed : json_stringn(value.data(), value.size()));
            if (key == figures.back().name) break;
        }
        return object;
    }

    std::string_view rest_;
    const char* start_ = nullptr;  // Of what is being taken.
    const char* failed_up_to_ = rest_.data();
    const char* counted_;  // This lies on line `line_`.
    std::size_t line_ = 1;
    std::string why_nothing_ = "it holds no statistics or profile of pinmalloc";
};

}  // namespace

void parse_records(std::string_view text, Input& input) { Scanner(text).scan(input); }

}  // namespace pinmalloc::tools
