// What a plug-in needs of <dmtcp.h>, from DMTCP 3.0 on, so that building needs no DMTCP.
#pragma once

namespace pinmalloc::dmtcp {

enum class Event : unsigned {
    started = 0,
    forked_child = 6,
    before_suspending = 15,
    restarted = 18,  // The program's threads are still stopped.
    running = 19,    // They run: at the start, after a checkpoint, and after a restart.
};

struct Plugin {
    const char* interface_version;
    const char* dmtcp_version;
    const char* name;
    const char* author;
    const char* email;
    const char* description;
    void (*on_event)(Event event, void* data);
};

}  // namespace pinmalloc::dmtcp

// DMTCP asks that these be declared weak: they are null in any other process.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void dmtcp_register_plugin(pinmalloc::dmtcp::Plugin plugin);
[[gnu::weak]] int dmtcp_is_running_state();
[[gnu::weak]] int dmtcp_pid_real_to_virtual(int process);
}
#pragma GCC visibility pop
