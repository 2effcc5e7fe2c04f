// What `doctor` has found, and how it is printed.
#pragma once

#include <string>
#include <vector>

namespace pinmalloc::tools {

enum class Verdict {
    ok,
    warning,  // Something is slower or unavailable.
    unsafe,   // A cache of registrations could move the wrong bytes.
};

struct Finding {
    std::string name;
    std::string detail;
    Verdict verdict = Verdict::ok;
    std::string cure{};  // Every problem has one.
};

struct Section {
    std::string name;
    std::vector<Finding> findings;
};

using Examination = std::vector<Section>;

bool is_safe(const Examination& examination);
void print_text(const Examination& examination);
void print_json(const Examination& examination);

}  // namespace pinmalloc::tools
