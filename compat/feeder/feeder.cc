// Hands every report to the registration caches of the stacks in this process.
#include <array>
#include <atomic>
#include <cstring>

#include "base/guards.h"
#include "base/message.h"
#include "base/pool.h"
#include "base/settings.h"
#include "compat/feeder/registrations.h"
#include "compat/feeder/stack.h"
#include "elf/new_objects.h"
#include "elf/search_order.h"
#include "hooks/relocate/redirect.h"
#include "runtime/compat.h"
#include "runtime/watching.h"

namespace pinmalloc::feeder {
namespace {

constexpr std::array stacks{&ucx, &libfabric, &open_mpi};

// One loaded copy of a stack. A process can have several, as Python's wheels bring their own.
//
// Copies join the list under the loader's lock, and never leave it, so a report walks it with no
// lock. The thread that claims a copy fills in its connection and name, and then sets `fed`.
struct Copy {
    const Stack* stack = nullptr;
    const void* marker = nullptr;
    Copy* next = nullptr;
    std::atomic<bool> claimed{false};
    std::atomic<bool> fed{false};
    Connection connection;
    Text name{};
};
constinit Arena arena;
constinit std::atomic<Copy*> newest{nullptr};

template <typename Visit>
void for_each_fed(Visit visit) {
    for (const Copy* copy = newest; copy != nullptr; copy = copy->next) {
        if (copy->fed) visit(*copy);
    }
}

// Called after the release as well. The stacks know nothing of a release that is under way, and
// would keep a registration that another thread makes on the old pages meanwhile.
void hand_on(void* address, std::size_t length, void* /*context*/) {
    for_each_fed([&](const Copy& copy) {
        copy.connection.invalidate(copy.connection.target, Range::at(address, length));
    });
}

// Not before the first stack comes, so that nobody listens in any other program.
Failure subscribe_once() {
    const Failure failure = runtime::watch_and_subscribe({hand_on, hand_on});
    return failure.code == EEXIST ? Failure{} : failure;
}

// Only on request: many a stack is loaded and never used, and nothing tells which.
void warn_if_left_alone(const Copy& copy) {
    if (copy.fed || copy.name[0] == '\0' || copy.connection.obstacle == nullptr) return;
    warn("%s is left to its own hooks: %s", copy.name.data(), copy.connection.obstacle);
}

void connect(Copy& copy) {
    elf::keep_loaded(copy.marker);
    const std::optional<elf::Image> image = elf::image_at(copy.marker);
    // Another thread may have unloaded it first.
    if (!image || image->object().definition(copy.stack->marker) != copy.marker) return;

    const Failure failure = subscribe_once();
    copy.connection =
        failure ? Connection{.obstacle = failure.reason} : copy.stack->connect(*image);
    const char* const version = copy.connection.version.data();
    copy.name = format_text("%s%s%s", copy.stack->name, *version != '\0' ? " " : "", version);
    copy.fed = copy.connection.invalidate != nullptr;
    if (settings().mpi == Switch::on) warn_if_left_alone(copy);
}

void connect_new_copies() {
    const KeepErrno keep_errno;
    for (Copy* copy = newest; copy != nullptr; copy = copy->next) {
        if (!copy->claimed.exchange(true)) connect(*copy);
    }
}

bool is_listed(const void* marker) {
    const Copy* copy = newest;
    while (copy != nullptr && copy->marker != marker) copy = copy->next;
    return copy != nullptr;
}

void list_copies_in(const elf::Image& image) {
    // libpinmalloc-ucm has UCX's names, and a subscription of its own.
    if (has_prefix(basename(image.path()), "libpinmalloc")) return;
    const elf::Object object = image.object();
    for (const Stack* stack : stacks) {
        const void* const marker = object.definition(stack->marker);
        if (marker == nullptr || is_listed(marker)) continue;
        Copy* const copy = arena.make<Copy>();
        if (copy == nullptr) return warn("%s is left to its own hooks: out of memory", stack->name);
        copy->stack = stack;
        copy->marker = marker;
        copy->next = newest;
        newest = copy;
    }
}

void look_at(const elf::Image& image) {
    list_copies_in(image);
    if (settings().counts_wanted()) count_registrations_by(image);
}

constinit elf::ObjectListener listener{
    .on_object = look_at, .after_objects = connect_new_copies, .prompt = true};

}  // namespace

// A library that is loaded late does not take over the process's dlopen unasked.
void start() {
    const Switch wanted = settings().mpi;
    if (wanted == Switch::on || (wanted == Switch::automatic && elf::interposes("munmap")))
        hooks::listen_for_objects(listener);
}

Text fed_stacks() {
    Text names{};
    for_each_fed([&](const Copy& copy) {
        names = format_text("%s%s%s", copy.name.data(), names[0] != '\0' ? ", " : "", names.data());
    });
    return names;
}

Text review() {
    for (const Copy* copy = newest; copy != nullptr; copy = copy->next) {
        if (settings().mpi != Switch::on) warn_if_left_alone(*copy);
    }
    return fed_stacks();
}

void finish() {
    for_each_fed([](const Copy& copy) {
        if (copy.connection.close != nullptr) copy.connection.close(copy.connection.target);
    });
}

}  // namespace pinmalloc::feeder
