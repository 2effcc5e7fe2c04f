// libpinmalloc as a plug-in of DMTCP.
//
// A checkpoint is a release of every page. DMTCP discards pages of zeros and replaces shared
// mappings while it writes, and after a restart all pages are new. Handlers cannot be told then,
// since a stopped thread may hold their locks. So one report spans the whole checkpoint: it begins
// while the threads still run, and ends once they run again, in this process or a restarted one.
#include <array>
#include <memory>

#include "base/attributes.h"
#include "base/clock.h"
#include "compat/dmtcp/abi.h"
#include "compat/dmtcp/heap_layer.h"
#include "config.h"
#include "dispatch/dispatcher.h"
#include "elf/search_order.h"
#include "runtime/compat.h"
#include "runtime/memory_manager.h"

namespace pinmalloc::dmtcp {
namespace {

using namespace std::chrono_literals;

// A Report, but for its section of the gate, which would put off the checkpoint itself.
class Checkpoint {
  public:
    Checkpoint() {
        set_watching(Watcher::checkpoint, true);
        // DMTCP is about to hold back every malloc, and to wait for every free. A handler that is
        // still inside a free by then may need the lock of a thread that is held back.
        poll_until([] { return !gate::anyone_releasing(); }, now() + 1s);
        const GateSection section(gate::a_release);
        const AlreadyReported nothing{Range{}};
        tell_before(everywhere, told_, Whom::all, section.record);
    }

    ~Checkpoint() {
        const GateSection section(gate::a_release);
        const AlreadyReported nothing{Range{}};
        // For those who have come since, and those with no function for after a release.
        const Report again(everywhere);
        tell_after(everywhere, told_, section.record);
        set_watching(Watcher::checkpoint, false);
    }

  private:
    Serials told_{1, newest_subscriber()};
    AlreadyReported what_dmtcp_releases_{everywhere};
};

// A static Checkpoint would be ended by an exit too.
alignas(Checkpoint) constinit std::array<std::byte, sizeof(Checkpoint)> room{};
Checkpoint* checkpoint() { return reinterpret_cast<Checkpoint*>(room.data()); }

using Restore = void();
constinit Restore* after_restart = [] {};

// Those of a checkpoint come on DMTCP's own thread.
void on_event(Event event, void* /*data*/) {
    switch (event) {
        case Event::started:
            gate::let_releases_pass();
            if constexpr (memory_manager::is_bundled) keep_checkpoints_out_of_heap();
            return;
        case Event::before_suspending: std::construct_at(checkpoint()); return;
        case Event::restarted: return after_restart();
        case Event::running:
            if (is_watching(Watcher::checkpoint)) std::destroy_at(checkpoint());
            return;
        case Event::forked_child: return set_watching(Watcher::checkpoint, false);
    }
}

constinit bool registered = false;

// DMTCP's releases up to 4.2 do not check the version. Its later sources do, and have this
// function.
void register_plugin() {
    registered = true;
    const char* const interface = dmtcp_pid_real_to_virtual != nullptr ? "4" : "3";
    dmtcp_register_plugin({interface, "", "pinmalloc", "", "", PACKAGE_STRING, on_event});
}

}  // namespace

void start(void (*restore_kernel_state)()) {
    after_restart = restore_kernel_state;
    gate::look_for_dmtcp();
    // DMTCP may have started without finding us: we were loaded late, or are part of the program.
    if (registered || dmtcp_register_plugin == nullptr || dmtcp_is_running_state() == 0) return;
    register_plugin();
    on_event(Event::started, nullptr);
}

}  // namespace pinmalloc::dmtcp

// DMTCP calls the first of these that the process has, and each plug-in calls the next.
extern "C" PINMALLOC_REPLACEABLE void dmtcp_initialize_plugin() {
    using namespace pinmalloc;
    if (dmtcp_register_plugin != nullptr) dmtcp::register_plugin();
    if (void* next = elf::next_definition(__func__)) reinterpret_cast<void (*)()>(next)();
}
