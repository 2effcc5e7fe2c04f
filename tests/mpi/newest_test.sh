#!/bin/bash
# The other tests of this folder, on the newest Open MPI, MPICH, UCX, libfabric and libibverbs that
# conda-forge has this month.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
# shellcheck source=tests/support/downloads.sh
. "$top_srcdir/tests/support/downloads.sh"

month=$(date +%Y-%m)
export OMPI_CC=$CC MPICH_CC=$CC PROGRAMS=$scratch/programs PATH=$scratch/bin:$PATH
mkdir "$scratch/bin" "$PROGRAMS"
for mpi in openmpi mpich; do
    root=$downloads/$mpi-$month
    unpack_conda "$root" $mpi ucx libfabric rdma-core
    # Under Debian's names.
    printf '#!/bin/sh\nexec %q "$@"\n' "$root/bin/mpirun" >"$scratch/bin/mpirun.$mpi"
    printf '#!/bin/sh\nexec %q "$@" %q\n' "$root/bin/mpicc" "-Wl,-rpath,$root/lib" >"$scratch/bin/mpicc.$mpi"
done
chmod +x "$scratch"/bin/*

# The cache may lie where an ordinary user cannot read it.
on_loopback() { passes env AS_OWN_USER=1 "$@" bash "$top_srcdir/tests/mpi/mpi_test.sh"; }

in_guest() {
    # shellcheck disable=SC2016
    "$top_srcdir/tests/guest/run" env PROGRAMS="$PROGRAMS" top_srcdir="$top_srcdir" top_builddir="$top_builddir" \
        bash -c '. "$top_srcdir/tests/guest/device.sh" && find_device && "$@"' - "$@"
}

on_device() {
    mpicc.openmpi -O2 -fno-builtin "$top_srcdir/tests/mpi/exchange.c" -o "$PROGRAMS/exchange"
    mpicc.openmpi -O2 -fno-builtin -D_GNU_SOURCE -I"$top_srcdir" -rdynamic -o "$PROGRAMS/releases" \
        "$top_srcdir"/{tests/mpi/releases.c,bench/mpi/registrations.c} -ldl
    $CC -shared -fPIC "$top_srcdir/tests/mpi/plugin.c" -o "$PROGRAMS/plugin.so"
    passes in_guest bash "$top_srcdir/tests/mpi/stacks_test.sh"
}

shim_on_newest_libibverbs() {
    make --silent tests/compat/verbs/defaults_test
    passes in_guest env LD_LIBRARY_PATH="$downloads/openmpi-$month/lib" HAS_NEWEST_LIBIBVERBS=1 \
        tests/compat/verbs/defaults_test
}

cd "$top_builddir" || exit
check "Open MPI on loopback" on_loopback MPIS=openmpi
check "MPICH over UCX" on_loopback MPIS=mpich MPIR_CVAR_CH4_NETMOD=ucx MPIR_CVAR_NOLOCAL=1
check "MPICH over libfabric" on_loopback MPIS=mpich MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 FI_PROVIDER=tcp
in_guest true 2>"$scratch/complaint"
(($? != 77)) || skip_all "$(tail -n 1 "$scratch/complaint")"
check "Open MPI over UCX and libfabric, on a device" on_device
check "the shim on libibverbs" shim_on_newest_libibverbs
finish
