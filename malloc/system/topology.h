// Where the calling thread runs, and on which NUMA node the kernel would put its new pages.
#pragma once

#include <bitset>

#include "base/units.h"

namespace pinmalloc::heap {

// Higher numbers wrap around.
constexpr unsigned max_processors = 1024;
constexpr unsigned max_nodes = 64;
// Stands for every policy that spreads pages over nodes.
constexpr unsigned mixed_nodes = max_nodes - 1;

struct Place {
    unsigned processor = 0;
    unsigned node : 8 = 0;  // So that it fits in a register.
    // There are several nodes, and a new page goes to that of whichever thread touches it first.
    bool first_touch : 1 = false;
};

// Calls libc's sched_getcpu, so hold no lock.
Place current_place();
inline unsigned current_node() { return current_place().node; }

// On how many processors a thread has asked for its place. At least 1.
unsigned processors_in_use();

// Those that the thread's policy and its cpuset allow. Empty on a machine with one node.
using NodeSet = std::bitset<1024>;
NodeSet nodes_bound_to();

// Looks at a few pages of `range`.
bool has_pages_off_node(Range range, unsigned node);

// A thread is about to call set_mempolicy.
void forget_own_policy();
// The process has moved to another machine.
void forget_topology();

}  // namespace pinmalloc::heap
