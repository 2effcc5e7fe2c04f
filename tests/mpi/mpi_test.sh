#!/bin/bash
# The recipes of docs/mpi.md for one machine, as an ordinary user. MPIS names those to try.
# shellcheck source=tests/support/own_network.sh
. "${top_srcdir:?}/tests/support/own_network.sh"
# shellcheck source=tests/mpi/mpi.sh
. "${top_srcdir:?}/tests/mpi/mpi.sh"

launch() {
    local user=(as_user)
    [[ ! ${AS_OWN_USER-} ]] || user=(env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
    "${user[@]}" timeout -k 5 120 "$@" </dev/null
}

openmpi() {
    launch mpirun.openmpi -np 2 --oversubscribe --mca pml ob1 --mca btl "self,vader${more_btls-}" \
        --mca oob_tcp_if_include lo "$@"
}

mpich() {
    launch mpirun.mpich -launcher fork -hosts localhost -np 2 -genv UCX_TLS self,sm "$@"
}

lam() {
    local status=0
    $CC -shared -fPIC "$top_srcdir/examples/lam/lam-writev.c" -o lam-writev.so
    echo 'localhost cpu=2' >hosts
    # The daemon keeps its last rank's LAMRANK, so a helper of its own could replace that rank's file.
    launch env -u PINMALLOC_STATS_FILE lamboot hosts >&2
    launch mpirun.lam -np 2 -ssi rpi sysv \
        -x "LD_PRELOAD=$PWD/lam-writev.so,PINMALLOC_STATS_FILE" "$@" || status=$?
    launch lamhalt >&2
    return $status
}

# With no line from pinmalloc.
preloaded() {
    build "mpicc.$1" "$1-plain"
    exchanges "$1" "$pinmalloc" run "./$1-plain" 2>said
    if grep pinmalloc: said; then false; fi
}

linked() {
    build_linked "mpicc.$1" "$1-linked"
    exchanges "$1" "./$1-linked"
}

netpipe() {
    lam "$pinmalloc" run NPlam2 -i -u 1048576 -n 5 -p 0 -o netpipe.out 2>&1 | tee said
    grep 'Integrity check passed' said
    if grep -i 'fail' said; then false; fi
    ran_on_our_heap '.heap_mapped_bytes > 1e6'
}

# windows SETTING ARGUMENT...: on the one transport that has Open MPI's own cache and needs no device.
windows() {
    [[ -x windows ]] || source=windows.c build mpicc.openmpi windows
    more_btls=,ofi PINMALLOC_MPI=$1 openmpi --mca btl_ofi_provider_include sockets --mca osc rdma \
        --mca osc_rdma_btls ofi --mca rcache_grdma_print_stats 1 "$pinmalloc" run ./windows "${@:2}" 2>&1
}

# own_cache_hits SETTING COUNT
own_cache_hits() {
    windows "$1" | tee said
    [[ $(grep -c "grdma: stats (hit/[^)]*): $2/" said) == 2 ]]
}

own_cache_hears() {
    own_cache_hits auto 1
    own_cache_hits off 2
}

job_survives_partial_release() {
    windows auto half
    if windows off half >said; then false; fi
    grep 'Attempt to free memory that is still in use' said
}

for mpi in ${MPIS:-openmpi mpich lam}; do
    check_with "mpicc.$mpi" "$mpi, preloaded" preloaded "$mpi"
    check_with "mpicc.$mpi" "$mpi, linked" linked "$mpi"
    case $mpi in
        openmpi)
            check_with mpicc.openmpi "its own cache hits, but not after an unseen release" own_cache_hears
            check_with mpicc.openmpi "it survives a release beside a window" job_survives_partial_release
            ;;
        lam) check_with NPlam2 "NetPIPE's integrity check on LAM" netpipe ;;
    esac
done
finish
