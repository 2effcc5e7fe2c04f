#!/bin/bash
# Which stacks `--mpi` feeds, and what it says. tests/mpi/ has real ones on a device.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

here=$top_srcdir/tests/compat/feeder
pinmalloc=$top_builddir/tools/pinmalloc
cd "$scratch" || exit
$CC "$here/loader.c" -o loader -ldl

stack() { $CC -shared -fPIC "$here/stack.c" -o "$@"; }

# says OUTPUT COMMAND...: on both streams, with lines joined by "; ".
says() {
    local output
    output=$(timeout 60 "${@:2}" 2>&1)
    echo "$output"
    [[ ${output//$'\n'/; } == "$1" ]]
}

with_flag=("$pinmalloc" run --mpi --stats-file=stats.json --)
named() { jq -e --arg names "$1" '(.fed_stacks // "") == $names' stats.json; }

each_copy() {
    stack libucm.so.0 -DUCX
    stack libucm-1a2b3c.so.0.0.0 -DUCX
    stack libopen-pal.so.40 -DOPEN_MPI='"4.1.7a1"'
    says "heard; heard; heard" "${with_flag[@]}" ./loader ./libucm*.so.0* ./libopen-pal.so.40
    named "UCX, UCX, Open MPI 4.1.7"
}

only_on_request() {
    says untouched "$pinmalloc" run --stats-file=stats.json -- ./loader ./libucm.so.0
    named ""
}

linked() {
    $CC "$here/loader.c" -o linked -ldl -Wl,--no-as-needed,-rpath,"$top_builddir/.libs" \
        ./libucm.so.0 "$libpinmalloc"
    says heard env PINMALLOC_MPI=ON ./linked ./libucm.so.0
}

vendors_text() {
    stack libopen-pal.so.80 -DOPEN_MPI='"\"Vendor\" MPI"'
    says heard "${with_flag[@]}" ./loader ./libopen-pal.so.80
    named "Open MPI"
}

# left_alone NAME FILE OPTION
left_alone() {
    stack "$2" "$3"
    says "pinmalloc: $1 is left to its own hooks: pinmalloc does not know this version; untouched" \
        "${with_flag[@]}" ./loader "./$2"
    named ""
}

kernel_monitor() {
    stack libfabric.so -DFABRIC=0x20001
    says "pinmalloc: libfabric 2.1 is left to its own hooks: its monitor is not memhooks; untouched" \
        env FI_MR_CACHE_MONITOR=userfaultfd "${with_flag[@]}" ./loader ./libfabric.so
    says untouched env FI_MR_CACHE_MONITOR=disabled "${with_flag[@]}" ./loader ./libfabric.so
}

no_stack() {
    says "" "${with_flag[@]}" ./loader
    jq -e '.fed_stacks == null and .reports == 0' stats.json
}

# real LIBRARY NAME
real() {
    if ! ./loader "$1" >/dev/null; then
        skip "the real $2 is fed, and doctor names it" "$1 is not installed"
    else
        check "the real $2 is fed, and doctor names it" is_fed "$@"
    fi
}

is_fed() {
    says "" "${with_flag[@]}" ./loader "$1"
    jq -e --arg name "$2" '.fed_stacks | contains($name)' stats.json
    { "$pinmalloc" doctor || true; } | grep "feeds.*$2"
}

check "every copy of a stack is fed, and named" each_copy
check "none is without the flag" only_on_request
check "a linked program has the setting" linked
check "Open MPI with a vendor's text for its version" vendors_text
check "an unknown UCX is left alone" left_alone UCX libucm.so.1 -DUCX
check "an old libfabric" left_alone "libfabric 1.13" libfabric.so -DFABRIC=0x1000d
check "a new libfabric" left_alone "libfabric 3.0" libfabric.so -DFABRIC=0x30000
check "a new Open MPI" left_alone "Open MPI 7.0.0" libopen-pal.so -DOPEN_MPI='"7.0.0"'
check "a monitor of libfabric that sees more than we do stays" kernel_monitor
check "a program with no stack has no handler" no_stack
real libucs.so.0 UCX
real libfabric.so.1 libfabric
real libopen-pal.so.40 "Open MPI"
finish
