// pinmalloc doctor. It starts itself again as `run` would start a program, and looks from within.
#include <dlfcn.h>
#include <pinmalloc/pinmalloc.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string_view>

#include "base/setting_problems.h"
#include "config.h"
#include "tools/doctor/findings.h"
#include "tools/doctor/machine.h"
#include "tools/doctor/stacks.h"
#include "tools/launch/preload.h"
#include "tools/main/commands.h"

namespace pinmalloc::tools {
namespace {

constexpr const char* preloaded_option = "--preloaded";
constexpr std::string_view manager = MEMORY_MANAGER;

struct Flag {
    unsigned flag;
    const char* name;
    const char* meaning;
};

constexpr std::array kinds_of_release{
    Flag{PINMALLOC_SEES_HEAP, "heap", "free, realloc and malloc_trim"},
    Flag{PINMALLOC_SEES_MAPPINGS, "mappings", "munmap, mmap, mremap, madvise, brk and shmdt"},
    Flag{PINMALLOC_SEES_FILES, "files", "truncation and holes under a shared mapping"},
    Flag{PINMALLOC_SEES_SYSCALL, "syscall", "the same calls through syscall()"},
    Flag{PINMALLOC_SEES_LIBC, "libc", "dlclose, threads' stacks and libc's other unmaps"},
};

constexpr unsigned all_rules = PINMALLOC_RULE_UNLOCKED | PINMALLOC_RULE_BRACKETED |
                               PINMALLOC_RULE_NOT_REENTERED | PINMALLOC_RULE_SAFE_MOMENTS |
                               PINMALLOC_RULE_DEFERRABLE;

template <typename Function>
Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

struct Library {
    unsigned (*coverage)() = find<unsigned()>("pinmalloc_coverage");
    int (*self_test)(unsigned) = find<int(unsigned)>("pinmalloc_self_test");
    const char* (*last_error)() = find<const char*()>("pinmalloc_last_error");

    bool loaded() const { return coverage != nullptr && self_test != nullptr; }
};

const char* cure() {
    if (manager == "none") return "configure pinmalloc with --with-memory-manager=bundled";
    return "take other allocators and memory hooks out of LD_PRELOAD and /etc/ld.so.preload, and "
           "leave any sandbox that forbids these calls";
}

Finding prove(const Library& library, const Flag& kind) {
    const std::string meaning = kind.meaning;
    if ((library.coverage() & kind.flag) == 0) {
        return {kind.name, "not seen: " + meaning, Verdict::unsafe, cure()};
    }
    if (library.self_test(kind.flag) != 0) {
        return {kind.name, std::string("the proof failed: ") + library.last_error(),
                Verdict::unsafe, cure()};
    }
    return {kind.name, "proved for " + meaning};
}

Finding judge_rules(const Library& library) {
    if ((library.coverage() & all_rules) == all_rules) {
        return {"handlers", "run unlocked, and may free and deregister"};
    }
    return {"handlers", "may be called under the allocator's lock", Verdict::warning,
            "use --with-memory-manager=bundled, or keep handlers from allocating and freeing"};
}

Section examine_coverage() {
    const Library library;
    if (!library.loaded()) {
        return {"coverage",
                {{"libpinmalloc", "could not be preloaded", Verdict::unsafe,
                  "see the loader's message above, and install pinmalloc again"}}};
    }
    Section section{"coverage", {}};
    for (const Flag& kind : kinds_of_release) section.findings.push_back(prove(library, kind));
    section.findings.push_back(judge_rules(library));
    return section;
}

Section examine_settings() {
    Section section{"settings", {}};
    for (const Setting& setting : setting_table()) {
        section.findings.push_back({setting.name, setting.show(settings()).data()});
    }
    for (const auto* entry = trusted_environment(); *entry != nullptr; ++entry) {
        if (const auto problem = setting_problem(*entry, settings())) {
            section.findings.push_back({"environment", problem->data(), Verdict::warning,
                                        "correct the variable, or unset it"});
        }
    }
    return section;
}

[[noreturn]] void start_again_preloaded(bool json) {
    preload({"libpinmalloc"});
    execl(own_path().c_str(), "pinmalloc", "doctor", preloaded_option, json ? "--json" : nullptr,
          nullptr);
    throw Error(std::string("cannot start again with libpinmalloc: ") + strerror(errno));
}

}  // namespace

int doctor(Arguments arguments) {
    bool json = false;
    bool preloaded = false;
    for (const std::string argument : arguments) {
        if (argument == "--help" || argument == "-h") return help();
        if (argument == "--json") {
            json = true;
        } else if (argument == preloaded_option) {
            preloaded = true;
        } else {
            throw usage_error("'" + argument + "' is not an option of doctor");
        }
    }
    if (!preloaded) start_again_preloaded(json);

    const Examination examination{examine_coverage(), examine_machine(), examine_stacks(),
                                  examine_settings()};
    (json ? print_json : print_text)(examination);
    // Without exit handlers: statistics of ours must not replace those of a real run.
    _exit(fflush(stdout) != 0 ? failed : static_cast<int>(!is_safe(examination)));
}

}  // namespace pinmalloc::tools
