#!/bin/bash
# pinmalloc beside libfabric's monitor, in each order of linking.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

# in_order DESCRIPTION PRELOAD [CASE]
in_order() {
    local output
    if output=$(CK_RUN_CASE=${3:-both_hear_whoever_starts_first} LD_PRELOAD=$2 \
        "$top_builddir/tests/hooks/libfabric_test" 2>&1) &&
        [[ $output == *"# SKIP "* ]]; then
        skip "$1" "${output##*# SKIP }"
    else
        check "$1" both_passed "$output"
    fi
}

both_passed() { [[ $(tee /dev/stderr <<<"$1" | grep -c '^ok') == 2 ]]; }

in_order "libfabric linked behind us" "$libpinmalloc"
in_order "libfabric linked ahead of us" "libfabric.so.1 $libpinmalloc"
in_order "libfabric linked, and pinmalloc loaded late" ""
in_order "a forked child" "$libpinmalloc" a_child_enters_only_a_monitor_that_started_there
finish
