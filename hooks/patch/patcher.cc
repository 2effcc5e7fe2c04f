#include "hooks/patch/patcher.h"

#include <atomic>
#include <csignal>

#include "dispatch/coverage.h"
#include "dispatch/last_error.h"
#include "elf/image.h"
#include "elf/search_order.h"
#include "hooks/calls/entry.h"
#include "hooks/calls/functions.h"
#include "hooks/patch/machine.h"

namespace pinmalloc::hooks {
namespace {

constinit std::atomic<bool> patched{false};
constinit std::atomic<bool> heeds_bypasses{false};
constinit std::atomic<bool> bypassed{false};
constinit std::atomic<unsigned> bypassed_kinds{0};
constinit const char* failed_function = nullptr;
constinit const char* obstacle = nullptr;
constinit std::atomic<long (*)(long, long, long, long, long, long, long)> syscall_cancel{nullptr};
constinit Range libc_code;
constinit Range own_image;

// Code that holds system calls to be diverted.
struct Target : Function {
    Range code;
    Range image{};
    int protection = 0;
};

// The targets that are loaded now. Takes the loader's lock.
class Targets {
  public:
    Targets() {
        const elf::Object libc = elf::libc_object();
        for (const Function& function : functions) {
            if (function.patch == Function::none || function.number < any_call) continue;
            libc_hull = libc_hull.hull(libc.extent(function.name));
            add(function, libc.extent(function.name));
        }
        elf::for_each_image([&](const elf::Image& image) {
            if (image.contains(address_of(&patched))) own_image = image.range();
            // The loader has its own copy of munmap, under no name.
            if (image.object().defines("_rtld_global")) {
                image.for_each_segment(PF_X, [&](Range code) {
                    add({"the loader's munmap", 0, SYS_munmap, Function::required}, code);
                });
            }
            // Before glibc 2.34, libpthread has its own open.
            if (image.object() != libc && image.object().defines("__pthread_get_minstack") &&
                image.object().defines("open")) {
                add({"libpthread's open", 0, SYS_openat, Function::required},
                    image.object().extent("open"));
            }
            // The one hook of UCX that does not end in syscall().
            const Range code = image.object().extent("ucm_brk_syscall");
            if (!code.empty()) add({"UCX's brk", 0, SYS_brk, Function::optional}, code);
            for (Target& target : std::span(targets_.data(), count_)) {
                if (!image.contains(target.code.begin)) continue;
                target.image = image.range();
                target.protection = image.protection_at(target.code.begin);
            }
        });
    }

    std::span<const Target> all() const { return {targets_.data(), count_}; }

    Range libc_hull;
    Range own_image;

  private:
    void add(const Function& function, Range code) {
        if (count_ < targets_.size()) targets_[count_++] = {function, code};
    }

    std::array<Target, 40> targets_{};
    std::size_t count_ = 0;
};

// A thread can spin on a half-written site, so this one must neither reach it from a signal
// handler, nor be left behind by a fork.
class Patching : Immovable {
  public:
    Patching() {
        const std::uint64_t all = UINT64_MAX;
        kernel(SYS_rt_sigprocmask, SIG_SETMASK, &all, &signals_, sizeof all);
        patch_mutex.lock();
    }
    ~Patching() {
        patch_mutex.unlock();
        kernel(SYS_rt_sigprocmask, SIG_SETMASK, &signals_, 0, sizeof signals_);
    }

  private:
    std::uint64_t signals_ = 0;
};

// The kernel takes a hint only if it is vacant, so this tries ever further away, on both sides.
Address map_page_near(Address site) {
    const Bytes step = machine::stub_reach / 512;
    for (Bytes distance = step; distance < machine::stub_reach; distance += step) {
        for (const Address hint : {site - distance, site + distance}) {
            const long page = kernel(SYS_mmap, align_down(hint, page_size()), page_size(),
                                     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (is_error(page)) return 0;
            if (std::max<Address>(page, site) - std::min<Address>(page, site) <
                machine::stub_reach) {
                return page;
            }
            kernel(SYS_munmap, page, page_size());
        }
    }
    return 0;
}

// A call that has been diverted leads out of libc.
std::optional<machine::Site> find_site(const Target& target, Range code) {
    if (const auto site = machine::find_site(code, target.number);
        site || target.patch != Function::optional || target.sees != PINMALLOC_SEES_FILES)
        return site;
    const auto site = machine::find_cancellable_site(code, target.number);
    if (!site || !target.image.contains(site->callee) || target.code.contains(site->callee))
        return {};
    const auto callee =
        reinterpret_cast<decltype(syscall_cancel)::value_type>(pointer_to(site->callee));
    if (syscall_cancel == nullptr) syscall_cancel = callee;
    return syscall_cancel == callee ? site : std::nullopt;
}

// Diverts every site of the target that is not yet; their stubs share one page. Returns what is in
// the way of seeing its calls, or null.
const char* divert_function(const Target& target) {
    constexpr const char* forbidden = "this process may not write to its code";
    PINMALLOC_ASSERT(patch_mutex.held());
    Range code = target.code;
    const long number = target.number;
    if (!find_site(target, code)) {
        // A neighbour's hook ends in syscall(), unless that is the very function which it has
        // taken.
        const bool chained = number != any_call && machine::starts_with_jump(code);
        if (chained || target.patch != Function::required) return nullptr;
        return "its code is not known: another version of libc, a breakpoint or a foreign patch";
    }
    const Address page = map_page_near(code.begin);
    if (page == 0) return "there is no memory for a stub near it";

    std::array<machine::Site, 16> sites{};
    std::size_t count = 0;
    for (; count < sites.size(); ++count) {
        const std::optional<machine::Site> site = find_site(target, code);
        if (!site) break;
        sites[count] = *site;
        machine::write_stub(*site, page + count * machine::stub_size);
        code.begin = site->call + (site->call == site->patch ? sizeof(std::uint32_t) : 0);
    }
    if (kernel(SYS_mprotect, page, page_size(), PROT_READ | PROT_EXEC) != 0) {
        kernel(SYS_munmap, page, page_size());
        return forbidden;
    }
    for (std::size_t i = 0; i < count; ++i) {
        if (!machine::divert(sites[i], page + i * machine::stub_size, target.protection))
            return forbidden;
    }
    return nullptr;
}

void patch_again() {
    const Targets targets;
    const Patching patching;
    for (const Target& function : targets.all()) {
        divert_function(function);
    }
}

// A neighbour calls mprotect before it patches libc's code or our relocations, and after it has put
// the old bytes back. The first is the time to divert its own system calls, the second to divert
// what it has uncovered.
bool is_neighbours_mprotect(const Call& call) {
    if (call.number != SYS_mprotect || !patched) return false;
    const Range range = Range::at(call.arguments[0], call.arguments[1]);
    return libc_code.overlaps(range) || own_image.overlaps(range);
}

long pass_neighbours_mprotect(const Call& call) {
    const bool opens = (call.get<int>(2) & PROT_WRITE) != 0;
    if (opens) patch_again();
    const long result = call_kernel(call);
    if (!opens) patch_again();
    return result;
}

// Whether libc's function of this name, if it has one, reaches a patch. The kernel refuses the
// arguments.
template <typename... Arguments>
bool arrives(const char* name, Arguments... arguments) {
    auto* const function =
        reinterpret_cast<long (*)(Arguments...)>(elf::libc_object().definition(name));
    const unsigned before = calls_handled();
    if (function != nullptr) function(arguments...);
    return function == nullptr || calls_handled() != before;
}

void patch_if_needed() {
    static constinit std::atomic<bool> warned{false};
    const KeepErrno keep_errno;
    const Failure failure = heeds_bypasses && bypassed ? patch_libc() : Failure{};
    if (!failure) {
        if (patched && (bypassed_kinds & ~dropped_coverage() & PINMALLOC_SEES_FILES) != 0 &&
            !patches_see_files())
            drop_coverage(PINMALLOC_SEES_FILES);
        return;
    }
    if (!warned.exchange(true)) {
        warn(
            "some releases may be missed: RTLD_DEEPBIND, dlsym, SIGEV_THREAD or UCX has led "
            "calls past pinmalloc, and libc cannot be patched (%s)",
            failure.reason);
    }
    drop_coverage(bypassed_kinds);
}

}  // namespace

void note_bypass(unsigned at_stake) {
    // A wrapper may look libc's function up at each call, and patching reads all of the loader's
    // code.
    static constinit std::atomic<unsigned long long> objects_patched{0};
    static constinit std::atomic<unsigned> kinds_patched{0};
    bypassed_kinds |= at_stake;
    bypassed = true;
    if (!heeds_bypasses) return;
    const unsigned long long objects = elf::objects_ever_loaded();
    if (objects == objects_patched && (at_stake & ~kinds_patched) == 0) return;
    patch_if_needed();
    kinds_patched |= at_stake;
    objects_patched = objects;
}

void start_patching_for_bypasses() {
    heeds_bypasses = true;
    patch_if_needed();
}

Failure patch_libc() {
    if (!machine::supported) {
        return {ENOTSUP,
                "libc cannot be patched on this architecture: link or preload pinmalloc, ahead of "
                "any other allocator"};
    }
    if (elf::fully_static()) return {ENOTSUP, "a fully static libc cannot be patched"};
    if (patched) {
        patch_again();
        return {};
    }
    const Targets targets;  // Takes the loader's lock, so it comes first.
    const Patching patching;
    for (const Target& function : targets.all()) {
        if (patched || obstacle != nullptr) break;
        failed_function = function.name;
        obstacle = divert_function(function);
    }
    if (obstacle != nullptr) {
        return explain(ENOTSUP,
                       "%s cannot be patched, since %s; link or preload pinmalloc, ahead of any "
                       "other allocator",
                       failed_function, obstacle);
    }
    if (patched) return {};
    libc_code = targets.libc_hull;
    own_image = targets.own_image;
    patched = true;
    return {};
}

bool patches_see_files() {
    static constinit std::atomic<bool> warned{false};
    const NoCancellation no_cancellation;
    const int flags = O_TRUNC | O_WRONLY;
    const char* missed = nullptr;
    const auto probe = [&](const char* name, auto... arguments) {
        if (!arrives(name, arguments...)) missed = name;
    };
    probe("fallocate", -1, 0, 0L, 0L);
    probe("open", "", flags, 0);
    probe("__open64_nocancel", "", flags, 0);
    probe("openat", -1, "", flags, 0);
    probe("creat", "", 0);
    probe("openat2", -1, "", 0L, 0L);
    if (missed != nullptr && !warned.exchange(true))
        warn("this libc's %s is not recognised, so cuts in mapped files may go unseen", missed);
    return missed == nullptr;
}

bool libc_is_patched() { return patched; }

[[gnu::used]] long machine::pinmalloc_on_site(const Call* call) {
    if (is_neighbours_mprotect(*call)) return pass_neighbours_mprotect(*call);
    return may_skip(*call) ? call_kernel(*call) : handle(*call, call_kernel);
}

long machine::pinmalloc_on_cancellable_site(long a, long b, long c, long d, long e, long f,
                                            long number) {
    const Call call{number, {a, b, c, d, e, f}};
    if (may_skip(call)) return syscall_cancel.load()(a, b, c, d, e, f, number);
    return to_libc(handle(call, [](const Call& made) {
        const auto& all = made.arguments;
        return to_kernel([&] {
            return syscall_cancel.load()(all[0], all[1], all[2], all[3], all[4], all[5],
                                         made.number);
        });
    }));
}

}  // namespace pinmalloc::hooks
