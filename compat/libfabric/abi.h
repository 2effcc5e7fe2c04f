// What an imported memory monitor needs of <rdma/fabric.h> and <rdma/fi_ext.h>, from libfabric 1.13
// to 2.6, so that building needs no libfabric.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pinmalloc::fabric {

constexpr std::uint32_t version(std::uint32_t major, std::uint32_t minor) {
    return major << 16 | minor;
}

struct Handle;

// The start of fi_ops.
struct HandleOperations {
    std::size_t size;
    int (*close)(Handle* handle);
    int (*bind)(Handle* handle, Handle* other, std::uint64_t flags);
};

// fid
struct Handle {
    std::size_t type;
    void* context;
    const HandleOperations* operations;
};
inline constexpr std::size_t monitor_type = 23;

struct Monitor;

// fi_ops_mem_monitor: what libfabric calls.
struct MonitorOperations {
    std::size_t size;
    int (*start)(Monitor* monitor);
    void (*stop)(Monitor* monitor);
    int (*subscribe)(Monitor* monitor, const void* address, std::size_t length);
    void (*unsubscribe)(Monitor* monitor, const void* address, std::size_t length);
    bool (*valid)(Monitor* monitor, const void* address, std::size_t length);
};

// fi_ops_mem_notify: what the monitor calls.
struct NotifyOperations {
    std::size_t size;
    void (*notify)(Monitor* monitor, const void* address, std::size_t length);
};

// fid_mem_monitor
struct Monitor {
    Handle handle;
    const MonitorOperations* exported;
    const NotifyOperations* imported;
};

using GetVersion = std::uint32_t();
using Open = int(std::uint32_t version, const char* name, void* attributes, std::size_t size,
                 std::uint64_t flags, Handle** opened, void* context);

}  // namespace pinmalloc::fabric
