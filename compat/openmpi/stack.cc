// Open MPI's own caches, and whatever else it passes releases on to, listen to one function of
// libopen-pal, which its patches to libc call.
#include "compat/feeder/stack.h"

#include <cstring>

namespace pinmalloc::feeder {
namespace {

constexpr const char* oldest_version = "2";
constexpr const char* first_unknown_version = "7";

bool is_within(const char* version, const char* first, const char* end) {
    return strverscmp(version, first) >= 0 && strverscmp(version, end) < 0;
}

// These end the job if a release so much as overlaps a registration in use.
bool aborts_on_any_overlap(const char* version) {
    return is_within(version, "2", "2.1.3") || is_within(version, "3", "3.0.1");
}

// Open MPI ends the job if a released range starts where a registration in use does. That may be an
// old one, which a later block has inherited with its retained pages. So the range starts a byte
// late: registrations are of whole pages, and the same ones overlap it. Open MPI's own hook comes
// next, and passes over those that are invalid by then.
void call_release_hook(void* function, Range range) {
    using ReleaseHook = void(void* address, std::size_t length, bool may_be_inside_malloc);
    reinterpret_cast<ReleaseHook*>(function)(pointer_to(range.begin + 1), range.size() - 1, true);
}

// A vendor may put any text in place of the version, but keeps the library's name. Of those with
// these names, 3.0.0 has no interval tree.
bool has_known_name(const elf::Image& image) {
    const char* const name = basename(image.path());
    return (has_prefix(name, "libopen-pal.so.40") || has_prefix(name, "libopen-pal.so.80")) &&
           image.object().defines("opal_interval_tree_insert");
}

Connection connect(const elf::Image& image) {
    const elf::Object object = image.object();
    const auto* ident = static_cast<const char*>(object.definition("opal_version_string"));
    const auto length = ident != nullptr ? static_cast<int>(strspn(ident, "0123456789.")) : 0;
    Connection connection{.target = object.definition("opal_mem_hooks_release_hook")};
    if (length > 0) connection.version = format_text("%.*s", std::min(length, 16), ident);
    const char* const version = connection.version.data();
    if (aborts_on_any_overlap(version)) {
        connection.obstacle =
            "this version ends the job when a release overlaps a registration in use";
    } else if (length > 0 ? is_within(version, oldest_version, first_unknown_version)
                          : has_known_name(image)) {
        connection.invalidate = call_release_hook;
    }
    return connection;
}

}  // namespace

constinit const Stack open_mpi{"Open MPI", "opal_mem_hooks_release_hook", connect};

}  // namespace pinmalloc::feeder
