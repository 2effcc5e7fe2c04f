#!/bin/bash
# Open MPI on a verbs device, over stacks that cache registrations. With ALL_STACKS set, also the
# rarer settings, and each stack unfed, to show that the test can fail. PROGRAMS may name another
# folder of the built programs.
# shellcheck source=tests/mpi/mpi.sh
. "${top_srcdir:?}/tests/mpi/mpi.sh"

launch() {
    timeout -k 5 240 mpirun.openmpi --allow-run-as-root --oversubscribe -np 2 \
        --mca mpi_yield_when_idle 1 "$@" </dev/null
}

# A rendezvous from 32 KiB up, so that the device reads the program's own buffers.
ucx() {
    launch --mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any \
        -x UCX_NET_DEVICES="$VERBS_DEVICE:$VERBS_PORT" -x UCX_TLS=rc_verbs,ud_verbs,self \
        -x UCX_UD_VERBS_ETH_DGID_CHECK=n -x UCX_RNDV_THRESH=32768 "$@"
}

libfabric() {
    launch --mca pml cm --mca mtl ofi --mca btl self --mca mtl_ofi_provider_include verbs \
        -x FI_UNIVERSE_SIZE=2 "$@"
}

releases=(./releases ./plugin.so)

# is_safe COMMAND...: in all ten ways, and the cache has hit each time.
is_safe() {
    "$@" "${releases[@]}" | tee said
    [[ $(grep -c ': right, hit$' said) == 10 ]]
}

# is_fed NAME COMMAND...
is_fed() {
    is_safe "${@:2}" "$pinmalloc" run --
    ran_on_our_heap ".fed_stacks | contains(\"$1\")"
}

is_counted() {
    "$1" "$pinmalloc" run -- ./exchange 16
    ran_on_our_heap '.verbs_registrations >= 4'
}

goes_stale() {
    "$1" env PINMALLOC_MPI=off "$pinmalloc" run -- "${releases[@]}" | tee said
    grep -q 'syscall: stale' said
    grep -q 'free: right' said
}

cp "${PROGRAMS:-$top_builddir/tests/mpi}"/{exchange,releases,plugin.so} . 2>/dev/null
[[ -x releases ]] || skip_all "mpicc.openmpi is not installed"
check "over UCX, no message is stale and the cache hits" is_fed UCX ucx
check "over libfabric too" is_fed libfabric libfabric
if [[ ${ALL_STACKS-} ]]; then
    check "where UCX has its own hooks" is_fed UCX ucx --mca opal_common_ucx_opal_mem_hooks 0
    check "where Open MPI feeds libfabric, as when memhooks is asked for" \
        is_fed libfabric libfabric -x FI_MR_CACHE_MONITOR=memhooks
    check "with UCX on libpinmalloc-ucm" \
        is_safe ucx -x LD_PRELOAD="$scratch/.libs/libpinmalloc-ucm.so:$scratch/.libs/libpinmalloc.so"
    check "unfed, UCX hears of the heap's releases" \
        exchanges ucx env PINMALLOC_MPI=off "$pinmalloc" run -- ./exchange 16
    for stack in ucx libfabric; do
        check "the statistics count the registrations over $stack" is_counted $stack
        check "unfed, a message goes stale over $stack" goes_stale $stack
    done
fi
finish
