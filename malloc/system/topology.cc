#include "malloc/system/topology.h"

#include <linux/mempolicy.h>
#include <sched.h>

#include "base/attributes.h"
#include "malloc/system/residency.h"

namespace pinmalloc::heap {
namespace {

// Each processor's node plus 1, or 0 until a thread has run there.
constinit std::array<std::atomic<std::uint8_t>, max_processors> nodes{};
constinit std::atomic<unsigned> processors_seen{0};

enum class Machine : std::uint8_t { unknown, one_node, confined_to_one, several_nodes };
constinit std::atomic<Machine> machine{Machine::unknown};

// The node that this thread's policy leads to, or one of these.
constexpr std::uint8_t not_read = max_nodes;
constexpr std::uint8_t local = max_nodes + 1;
PINMALLOC_THREAD_LOCAL std::uint8_t own_policy = not_read;

bool get_policy(int* mode, NodeSet& set, int flags) {
    return optional_call(SYS_get_mempolicy, mode, &set, set.size(), 0, flags) == 0;
}

Machine examine_machine() {
    const KernelFile list("/sys/devices/system/node/has_memory");
    if (!list.contains("-") && !list.contains(",")) return Machine::one_node;
    NodeSet allowed;
    const bool confined = get_policy(nullptr, allowed, MPOL_F_MEMS_ALLOWED) && allowed.count() == 1;
    return confined ? Machine::confined_to_one : Machine::several_nodes;
}

[[gnu::cold]] unsigned meet_processor(unsigned processor) {
    if (machine == Machine::unknown) machine = examine_machine();
    unsigned now_on = processor;
    unsigned node = 0;
    if (machine == Machine::several_nodes) optional_call(SYS_getcpu, &now_on, &node, 0);
    node %= mixed_nodes;
    if (nodes[now_on % max_processors].exchange(node + 1) == 0) ++processors_seen;
    return node;
}

[[gnu::cold]] std::uint8_t read_policy() {
    int mode = MPOL_DEFAULT;
    NodeSet set;
    if (!get_policy(&mode, set, 0) || set.none()) return local;
    const int kind = mode & ~MPOL_MODE_FLAGS;
    if (set.count() > 1 && kind != MPOL_BIND) return mixed_nodes;
    // Of several nodes that it is bound to, a thread gets the nearest.
    if (set.count() > 1) {
        unsigned node = 0;
        optional_call(SYS_getcpu, 0, &node, 0);
        return set[node % set.size()] ? local : mixed_nodes;
    }
    unsigned node = 0;
    while (!set[node]) ++node;
    return node % mixed_nodes;
}

}  // namespace

Place current_place() {
    const KeepErrno keep_errno;
    const unsigned processor = static_cast<unsigned>(sched_getcpu()) % max_processors;
    const unsigned known = nodes[processor].load(std::memory_order_acquire);
    const unsigned node = known != 0 ? known - 1 : meet_processor(processor);
    if (machine.load(std::memory_order_relaxed) != Machine::several_nodes) return {processor};
    if (own_policy == not_read) own_policy = read_policy();
    return own_policy == local ? Place{processor, node, true} : Place{processor, own_policy};
}

unsigned processors_in_use() {
    return std::max(processors_seen.load(std::memory_order_relaxed), 1U);
}

NodeSet nodes_bound_to() {
    int mode = MPOL_DEFAULT;
    NodeSet set;
    if (machine <= Machine::one_node || !get_policy(&mode, set, 0)) return {};
    if ((mode & ~MPOL_MODE_FLAGS) != MPOL_BIND) get_policy(nullptr, set, MPOL_F_MEMS_ALLOWED);
    return set;
}

bool has_pages_off_node(Range range, unsigned node) {
    constexpr unsigned samples = 8;
    if (machine != Machine::several_nodes || node == mixed_nodes) return false;
    Residency residency;
    const Bytes step = range.size() / samples;
    for (Address at = range.begin + step / 2; at < range.end; at += step) {
        unsigned found = 0;
        if (residency.is_touched(at, at + 1) &&
            optional_call(SYS_get_mempolicy, &found, 0, 0, at, MPOL_F_NODE | MPOL_F_ADDR) == 0 &&
            found % mixed_nodes != node) {
            return true;
        }
    }
    return false;
}

void forget_own_policy() { own_policy = not_read; }

void forget_topology() {
    machine = Machine::unknown;
    for (auto& node : nodes) node = 0;
    processors_seen = 0;
}

}  // namespace pinmalloc::heap
