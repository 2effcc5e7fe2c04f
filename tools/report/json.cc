// The report for programs. Unlike the others, it cuts no list short.
#include <cstdlib>
#include <new>

#include "base/utf8.h"
#include "tools/report/json_value.h"
#include "tools/report/summary.h"

namespace pinmalloc::tools {
namespace {

// Each of these returns a new reference, which the object or array that gets it takes over.

json_t* text(const std::string& bytes) {
    std::string valid;
    for_each_character(bytes, [&](char32_t, std::string_view character) { valid += character; });
    return valid.empty() ? json_null() : json_stringn(valid.data(), valid.size());
}

json_t* number(std::optional<std::uint64_t> value) {
    return value ? json_integer(static_cast<json_int_t>(*value)) : json_null();
}

json_t* object(std::initializer_list<std::pair<const char*, json_t*>> members,
               json_t* base = json_object()) {
    for (const auto& [key, value] : members) json_object_set_new(base, key, value);
    return base;
}

template <typename Items, typename Convert>
json_t* array(const Items& items, Convert convert) {
    json_t* result = json_array();
    for (const auto& item : items) json_array_append_new(result, convert(item));
    return result;
}

json_t* who(const Process* process) {
    return object({{"rank", number(process->rank)},
                   {"host", text(process->host)},
                   {"pid", number(process->pid)},
                   {"file", text(process->file)}});
}

json_t* whole(const Process& process) {
    const std::optional<bool> handler = process.handler_registered;
    json_t* result = object({{"job", text(process.job)},
                             {"program", text(process.program)},
                             {"finished", json_boolean(process.finished)},
                             {"snapshot", number(process.snapshot)},
                             {"fed_stacks", text(process.fed_stacks)},
                             {"loading", text(process.loading)},
                             {"handler_registered", handler ? json_boolean(*handler) : json_null()},
                             {"coverage", number(process.coverage)}},
                            who(&process));
    if (!process.used_by_step.empty()) {
        object({{"step_nanoseconds", number(process.step_nanoseconds)},
                {"used_bytes_by_step", array(process.used_by_step, number)}},
               result);
    }
    for (const Figure& figure : figures) {
        if (process.values.contains(figure.id))
            object({{figure.name, number(process[figure.id])}}, result);
    }
    return result;
}

json_t* spreads(const Summary& summary) {
    json_t* result = json_object();
    for (const Spread& spread : summary.spreads) {
        const auto at = [&](const Process* process) {
            return object({{"value", number(spread.value(process))}}, who(process));
        };
        json_t* members = object({{"least", at(spread.least)},
                                  {"median", at(spread.median)},
                                  {"most", at(spread.most)}});
        object({{spread.figure->name, members}}, result);
    }
    return result;
}

json_t* outlier(const Outlier& each) {
    const auto& [process, spread] = each;
    return object({{"figure", text(spread.figure->name)},
                   {"value", number(spread.value(process))},
                   {"median", number(spread.value(spread.median))}},
                  who(process));
}

json_t* profile(const Summary& summary) {
    if (summary.rankings.empty()) return json_null();
    json_t* result = json_object();
    for (const Ranking& ranking : summary.rankings) {
        const auto site = [&](const Site* each) {
            return object({{"function", text(each->function)},
                           {ranking.unit == Unit::bytes ? "bytes" : "count", number(each->total)},
                           {"most", number(each->most)},
                           {"most_in", text(each->most_in)},
                           {"source", text(each->source)},
                           {"wrapper", text(each->wrapper)},
                           {"callers", array(each->callers, text)}});
        };
        object({{ranking.key, array(ranking.heaviest(SIZE_MAX), site)}}, result);
    }
    return result;
}

}  // namespace

std::string as_json(const Summary& summary) {
    const auto gap = [](const auto& ranks) {
        return object({{"first", number(ranks.first)}, {"last", number(ranks.second)}});
    };
    const auto advice = [](const Advice& each) {
        return object({{"finding", text(each.finding)}, {"setting", text(each.setting)}});
    };
    const auto skipped = [](const Skipped& each) {
        return object({{"file", text(each.file)}, {"reason", text(each.reason)}});
    };
    const Json report(object({{"figures", spreads(summary)},
                              {"outliers", array(summary.outliers, outlier)},
                              {"unfinished", array(summary.unfinished, who)},
                              {"missing_ranks", array(summary.missing_ranks, gap)},
                              {"advice", array(summary.advice, advice)},
                              {"profile", profile(summary)},
                              {"skipped", array(summary.skipped, skipped)},
                              {"processes", array(summary.processes, whole)}}));
    char* dumped = json_dumps(report.get(), JSON_INDENT(2));
    if (dumped == nullptr) throw std::bad_alloc();
    std::string result = dumped;
    free(dumped);
    return result + "\n";
}

}  // namespace pinmalloc::tools
