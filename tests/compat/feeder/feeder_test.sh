#!/bin/bash
# Which stacks are fed, and what is said of the others. tests/mpi/ has real ones on a device.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

here=$top_srcdir/tests/compat/feeder
pinmalloc=$top_builddir/tools/pinmalloc
cd "$scratch" || exit
$CC "$here/loader.c" -o loader -ldl

stack() { $CC -shared -fPIC -D_GNU_SOURCE "$here/stack.c" -o "$@"; }

# says OUTPUT COMMAND...: on both streams, with lines joined by "; ".
says() {
    local output
    output=$(timeout 60 "${@:2}" 2>&1)
    echo "$output"
    [[ ${output//$'\n'/; } == "$1" ]]
}

plainly=("$pinmalloc" run --stats-file=stats.json --)
named() { jq -e --arg names "$1" '(.fed_stacks // "") == $names' stats.json; }

each_copy() {
    stack libucm.so.0 -DUCX
    stack libucm-1a2b3c.so.0.0.0 -DUCX
    stack libopen-pal.so.40 -DOPEN_MPI='"4.1.7a1"'
    says "heard; heard; heard" "${plainly[@]}" ./loader ./libucm*.so.0* ./libopen-pal.so.40
    named "UCX, UCX, Open MPI 4.1.7"
}

opting_out() {
    says untouched env PINMALLOC_MPI=OFF "${plainly[@]}" ./loader ./libucm.so.0
    named ""
}

linked() {
    $CC "$here/loader.c" -o linked -ldl -Wl,--no-as-needed,-rpath,"$top_builddir/.libs" \
        ./libucm.so.0 "$libpinmalloc"
    says heard ./linked ./libucm.so.0
}

loaded_late() {
    says untouched ./loader "$libpinmalloc" ./libucm.so.0
    says heard env PINMALLOC_MPI=on ./loader "$libpinmalloc" ./libucm.so.0
}

vendors_text() {
    stack libopen-pal.so.80 -DOPEN_MPI='"\"Vendor\" MPI"' -DINTERVAL_TREE
    says heard "${plainly[@]}" ./loader ./libopen-pal.so.80
    named "Open MPI"
}

# left_alone NAME FILE OPTION [REASON]: in silence, unless --mpi asks.
left_alone() {
    stack "$2" "$3"
    says untouched "${plainly[@]}" ./loader "./$2"
    named ""
    says "pinmalloc: $1 is left to its own hooks: ${4:-pinmalloc does not know this version}; untouched" \
        "$pinmalloc" run --mpi ./loader "./$2"
}

open_mpi_versions() {
    for version in 2.0.4 2.1.0 2.1.2 3.0.0; do
        left_alone "Open MPI $version" libopen-pal.so -DOPEN_MPI="\"$version\"" \
            "this version ends the job when a release overlaps a registration in use"
    done
    for version in 2.1.3 2.1.10 3.0.1 3.1.0 6.0.0; do
        stack libopen-pal.so -DOPEN_MPI="\"$version\""
        says heard "${plainly[@]}" ./loader ./libopen-pal.so
    done
    left_alone "Open MPI 1.10.7" libopen-pal.so -DOPEN_MPI='"1.10.7"'
    left_alone "Open MPI 7.0.0" libopen-pal.so -DOPEN_MPI='"7.0.0"'
    left_alone "Open MPI" libopen-pal.so.40 -DOPEN_MPI='"A 3.0.0 of a vendor"'
}

kernel_monitor() {
    stack libfabric.so -DFABRIC=0x20001
    for monitor in userfaultfd disabled; do
        says untouched env FI_MR_CACHE_MONITOR=$monitor "$pinmalloc" run --mpi ./loader ./libfabric.so
    done
}

own_free() {
    $CC -fno-builtin -I"$top_srcdir/include" "$here/own_free.c" -o own_free -ldl \
        -Wl,-rpath,"$top_builddir/.libs" "$libpinmalloc"
    export PINMALLOC_RETAIN_LIMIT=0 FI_MR_CACHE_MONITOR=memhooks
    for kind in UCX FABRIC=0x20001 OPEN_MPI='"5.0.0"'; do
        stack libany.so "-D$kind"
        says "kept, released" ./own_free ./libany.so
    done
    stack libany.so
    says "released, released" ./own_free ./libany.so
}

# Without libc behind it, RTLD_NEXT finds nothing; without the start files, it has no relay.
patches_libc() {
    for option in -nodefaultlibs -nostdlib; do
        stack libpatcher.so -DPATCHER $option
        says heard "${plainly[@]}" ./loader ./libpatcher.so
    done
}

no_stack() {
    says "" "${plainly[@]}" ./loader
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
    says "" "${plainly[@]}" ./loader "$1"
    jq -e --arg name "$2" '.fed_stacks | contains($name)' stats.json
    { "$pinmalloc" doctor || true; } | grep "feeds.*$2"
}

check "every copy of a stack is fed, and named" each_copy
check "none is with PINMALLOC_MPI=off" opting_out
check "they are in a linked program" linked
check "loaded late, pinmalloc feeds them only on request" loaded_late
check "a stack's own free releases nothing" own_free
check "Open MPI with a vendor's text for its version" vendors_text
check "an unknown UCX is left alone" left_alone UCX libucm.so.1 -DUCX
check "an old libfabric" left_alone "libfabric 1.13" libfabric.so -DFABRIC=0x1000d
check "a new libfabric" left_alone "libfabric 3.0" libfabric.so -DFABRIC=0x30000
check "only the safe versions of Open MPI are fed" open_mpi_versions
check "a monitor of libfabric that sees more than we do stays" kernel_monitor
check "a stack is given libc's munmap to patch, never ours" patches_libc
check "a program with no stack has no handler" no_stack
real libucs.so.0 UCX
real libfabric.so.1 libfabric
real libopen-pal.so.40 "Open MPI"
finish
