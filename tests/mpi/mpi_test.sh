#!/bin/bash
# The recipes of docs/mpi.md for one machine, as an ordinary user.
# shellcheck source=tests/support/own_network.sh
. "${top_srcdir:?}/tests/support/own_network.sh"
# shellcheck source=tests/mpi/mpi.sh
. "${top_srcdir:?}/tests/mpi/mpi.sh"

launch() { as_user timeout -k 5 120 "$@" </dev/null; }

openmpi() {
    launch mpirun.openmpi -np 2 --oversubscribe --mca pml ob1 --mca btl self,vader \
        --mca oob_tcp_if_include lo "$@"
}

mpich() {
    launch mpirun.mpich -launcher fork -hosts localhost -np 2 -genv UCX_TLS self,sm "$@"
}

lam() {
    local status=0
    $CC -shared -fPIC "$top_srcdir/examples/lam/lam-writev.c" -o lam-writev.so
    echo 'localhost cpu=2' >hosts
    launch lamboot hosts >&2
    launch mpirun.lam -np 2 -ssi rpi sysv \
        -x "LD_PRELOAD=$PWD/lam-writev.so,PINMALLOC_STATS_FILE" "$@" || status=$?
    launch lamhalt >&2
    return $status
}

preloaded() {
    build "mpicc.$1" "$1-plain"
    exchanges "$1" "$pinmalloc" run "./$1-plain"
}

# With no line from pinmalloc.
fed() {
    exchanges "$1" "$pinmalloc" run --mpi "./$1-plain" 2>said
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

for mpi in openmpi mpich lam; do
    check_with "mpicc.$mpi" "$mpi, preloaded" preloaded "$mpi"
    check_with "mpicc.$mpi" "$mpi, with --mpi" fed "$mpi"
    check_with "mpicc.$mpi" "$mpi, linked" linked "$mpi"
done
check_with NPlam2 "NetPIPE's integrity check on LAM" netpipe
finish
