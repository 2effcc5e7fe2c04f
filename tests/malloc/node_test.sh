#!/bin/bash
# Runs node_guest.cc in a guest with two NUMA nodes.
status=0
# It starts on the first node, so that its cases choose which others the heap gets to know.
output=$(GUEST_NODES=2 "${top_srcdir:?}/tests/guest/run" taskset 1 \
    "${top_builddir:?}/tests/malloc/node_guest" 2>&1) || status=$?
if ((status == 77)); then
    echo "1..0 # SKIP ${output##*$'\n'}"
    exit 0
fi
echo "$output"
exit "$status"
