// The binary interface of <ucm/api/ucm.h> from UCX 1.10 to 1.23, so that building needs no UCX.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace pinmalloc::ucm {

enum class Status : std::int8_t {
    ok = 0,
    invalid_parameter = -5,
    exceeds_limit = -21,
    unsupported = -22,
};

// A set of these bits.
using Events = int;

namespace on {
inline constexpr Events mmap = 1 << 0;
inline constexpr Events munmap = 1 << 1;
inline constexpr Events mremap = 1 << 2;
inline constexpr Events shmat = 1 << 3;
inline constexpr Events shmdt = 1 << 4;
inline constexpr Events sbrk = 1 << 5;
inline constexpr Events madvise = 1 << 6;
inline constexpr Events brk = 1 << 7;
inline constexpr Events vm_mapped = 1 << 16;
inline constexpr Events vm_unmapped = 1 << 17;
inline constexpr Events device_allocated = 1 << 20;
inline constexpr Events device_freed = 1 << 21;

inline constexpr Events any_call = mmap | munmap | mremap | shmat | shmdt | sbrk | madvise | brk;
inline constexpr Events host_memory = any_call | vm_mapped | vm_unmapped;
inline constexpr Events device_memory = device_allocated | device_freed;
}  // namespace on

inline constexpr Events flag_no_install = 1 << 24;
inline constexpr Events flag_existing_allocations = 1 << 25;

// The event of a call holds its result, which is -1 until somebody has made it, and its arguments.
struct MmapEvent {
    void* result;
    void* address;
    std::size_t size;
    int protection;
    int flags;
    int file;
    off_t offset;
};

struct MunmapEvent {
    int result;
    void* address;
    std::size_t size;
};

struct MremapEvent {
    void* result;
    void* address;
    std::size_t old_size;
    std::size_t new_size;
    int flags;
    void* new_address;  // From 1.15 on.
};

struct ShmatEvent {
    void* result;
    int segment;
    const void* address;
    int flags;
};

// That of shmdt and of brk.
struct AddressEvent {
    int result;
    const void* address;
};

struct SbrkEvent {
    void* result;
    std::intptr_t increment;
};

struct MadviseEvent {
    int result;
    void* address;
    std::size_t size;
    int advice;
};

struct RangeEvent {
    void* address;
    std::size_t size;
};

union Event {
    MmapEvent mmap;
    MunmapEvent munmap;
    MremapEvent mremap;
    ShmatEvent shmat;
    AddressEvent shmdt;
    SbrkEvent sbrk;
    MadviseEvent madvise;
    AddressEvent brk;
    RangeEvent range;
};

using Callback = void(Events type, Event* event, void* argument);

// UCX's own libraries may read these, so the defaults are theirs. Only two mean anything here.
// Those after the first five have other places from 1.18 on.
struct Options {
    int log_level = 2;
    int enable_events = 1;
    int mmap_hook_mode = 2;  // 0 is none.
    int enable_malloc_hooks = 1;
    int enable_malloc_reloc = 0;
    int cuda_hook_modes = 6;
    int enable_dynamic_mmap_threshold = 1;
    std::size_t allocation_alignment = 16;
    int dlopen_process_rpath = 1;
    int module_unload_prevent_mode = 0;
};

}  // namespace pinmalloc::ucm
