#include "insight/statistics/record.h"

#include "base/manager.h"
#include "base/tally.h"
#include "base/utf8.h"
#include "dispatch/coverage.h"
#include "insight/statistics/counters.h"
#include "insight/statistics/host.h"

namespace pinmalloc::statistics {
namespace {

// Both formats are keys with JSON values. Only what stands between them differs.
class Members {
  public:
    Members(Output& output, bool json) : output_(output), json_(json) {}

    void literal(const char* key, std::string_view value) {
        start(key, value.size());
        output_.put(value);
    }
    void number(const char* key, std::optional<std::uint64_t> value) {
        if (!value) return literal(key, "null");
        std::size_t digits = 1;
        for (std::uint64_t rest = *value; (rest /= 10) != 0;) ++digits;
        start(key, digits);
        output_.put_number<10>(*value);
    }
    void numbers(const char* key, std::span<const Bytes> values) {
        start(key, SIZE_MAX);
        for (const Bytes& value : values) {
            output_.put(&value == values.data() ? "[" : ",");
            output_.put_number<10>(value);
        }
        output_.put("]");
    }
    void boolean(const char* key, bool value) { literal(key, value ? "true" : "false"); }

    // An empty one is null.
    void text(const char* key, std::string_view value) {
        if (value.empty()) return literal(key, "null");
        start(key, value.size() + 2);
        output_.put("\"");
        escaped(value);
        output_.put("\"");
    }

    void escaped(std::string_view text) {
        for_each_character(text, [&](char32_t code, std::string_view bytes) {
            const bool plain = !is_control(code) && code != '"' && code != '\\';
            plain ? output_.put(bytes) : output_.print("\\u%04x", static_cast<unsigned>(code));
        });
    }

  private:
    // As text, the values end in one column.
    void start(const char* key, std::size_t width_of_value) {
        if (json_) {
            for (const char* part : {", \"", key, "\": "}) output_.put(part);
        } else {
            const int room = static_cast<int>(14 - std::min<std::size_t>(width_of_value, 14));
            output_.print("\n  %-23s %*s", key, room, "");
        }
    }

    Output& output_;
    bool json_;
};

}  // namespace

void Record::measure() { std::ranges::transform(figures, values.begin(), counter, &Figure::id); }

void Record::write(Output& output, const Claim* claim, bool json) const {
    Members members(output, json);
    if (json) {
        output.print(R"({"pid": %d)", identity.pid);
        members.number("rank", identity.rank);
    } else {
        output.put("pinmalloc: statistics of ");
        members.escaped(identity.program.data());
        output.print(" (process %d", identity.pid);
        if (identity.rank) output.print(", rank %zu", *identity.rank);
        output.put(")");
    }
    members.number("format_version", statistics_format_version);
    if (claim != nullptr) members.text("claim", claim->as_text().data());
    if (json) members.text("program", identity.program.data());
    members.text("host", identity.host.data());
    members.text("job", identity.job.data());
    members.boolean("finished", finished);
    if (snapshot != 0) members.number("snapshot", snapshot);
    members.text("loading", loading_names[counter(PINMALLOC_LOADING)]);
    const bool any_handler = process_tally.handlers_registered != 0;
    members.boolean("handler_registered", any_handler);
    members.text("fed_stacks", host.fed_stacks().data());
    // Finding it out makes real releases, so it is known only where a handler has needed it.
    const std::uint64_t coverage = process_tally.coverage & ~dropped_coverage();
    members.number("coverage", any_handler ? std::optional(coverage) : std::nullopt);
    // It would swamp the text on a terminal.
    if (memory_manager::is_bundled && (json || claim != nullptr)) {
        members.number("step_nanoseconds", timeline.step().count());
        members.numbers("used_bytes_by_step", timeline.most_used());
    }
    for (std::size_t i = 0; i < figures.size(); ++i) {
        const bool known = values[i] != 0 || !figures[i].zero_is_unknown;
        members.number(figures[i].name, known ? std::optional(values[i]) : std::nullopt);
    }
    output.put(json ? "}\n" : "\n");
}

}  // namespace pinmalloc::statistics
