// Open MPI's own caches, and whatever else it passes releases on to, listen to one function of
// libopen-pal, which its patches to libc call.
#include "compat/feeder/stack.h"

#include <cstdlib>
#include <cstring>

namespace pinmalloc::feeder {
namespace {

constexpr long oldest_major = 2;
constexpr long newest_major = 6;

// Open MPI ends the job if a released range starts where a registration in use does. A report may
// name more than goes, and the address may be in use again by the end of a release. So the range
// starts a byte late: registrations are of whole pages, and the same ones overlap it.
void call_release_hook(void* function, Range range) {
    using ReleaseHook = void(void* address, std::size_t length, bool may_be_inside_malloc);
    reinterpret_cast<ReleaseHook*>(function)(pointer_to(range.begin + 1), range.size() - 1, true);
}

// A vendor may put any text in place of the version, but keeps the library's name.
bool has_known_name(const elf::Image& image) {
    const char* const name = basename(image.path());
    return has_prefix(name, "libopen-pal.so.40") || has_prefix(name, "libopen-pal.so.80");
}

Connection connect(const elf::Image& image) {
    const elf::Object object = image.object();
    const auto* ident = static_cast<const char*>(object.definition("opal_version_string"));
    const auto length = ident != nullptr ? static_cast<int>(strspn(ident, "0123456789.")) : 0;
    Connection connection{.target = object.definition("opal_mem_hooks_release_hook")};
    if (length > 0) connection.version = format_text("%.*s", std::min(length, 16), ident);
    const long major = strtol(connection.version.data(), nullptr, 10);
    if (length > 0 ? major >= oldest_major && major <= newest_major : has_known_name(image)) {
        connection.invalidate = call_release_hook;
    }
    return connection;
}

}  // namespace

constinit const Stack open_mpi{"Open MPI", "opal_mem_hooks_release_hook", connect};

}  // namespace pinmalloc::feeder
