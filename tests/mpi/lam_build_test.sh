#!/bin/bash
# Follows "In an MPI's build" of docs/installing.md: LAM/MPI, from Debian's source package, with
# pinmalloc as its memory manager.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
# shellcheck source=tests/support/downloads.sh
. "$top_srcdir/tests/support/downloads.sh"

unset MAKEFLAGS
replaces_malloc || skip_all "this build leaves malloc alone"
unpack_debian_source "$downloads/lam-source" bookworm lam
cd "$scratch" || exit
export PATH=$scratch/lam/bin:$PATH

build_lam() {
    local pc prefix
    make -s -C "$top_builddir" install DESTDIR="$scratch/staged"
    pc=$(find "$scratch/staged" -name pinmalloc.pc)
    export PKG_CONFIG_PATH=${pc%/*}
    prefix=$(pkg-config --variable=prefix pinmalloc)

    cp -a "$downloads/lam-source" source && cd source
    for name in config.guess config.sub; do find . -name $name -exec cp /usr/share/misc/$name {} \;; done
    # Unoptimised, which is quicker.
    ./configure --prefix="$scratch/lam" --with-memory-manager=external --without-romio --without-fc \
        --with-rsh=ssh LIBS="$(pkg-config --libs pinmalloc) -Wl,-rpath,$prefix/lib" CFLAGS=-O0 CXXFLAGS=-O0
    make -s -j"$(nproc)"
    make -s install
}

# With no flag for pinmalloc: the wrapper must bring it.
handler_hears() {
    mpicc -fno-builtin "$top_srcdir/tests/mpi/lam_handler.c" -o lam_handler
    ./lam_handler
}

# The wrappers under Debian's names, so that the recipe of docs/mpi.md runs on this build.
ranks_exchange() {
    ln -s mpicc lam/bin/mpicc.lam
    ln -s mpirun lam/bin/mpirun.lam
    MPIS=lam passes bash "$top_srcdir/tests/mpi/mpi_test.sh"
}

check "LAM/MPI builds with pinmalloc as its memory manager" build_lam
[[ -x lam/bin/mpicc ]] || skip_all "there is no LAM/MPI to try"
check "its mpicc links pinmalloc, and a handler hears of a release" handler_hears
check "its ranks exchange buffers" ranks_exchange
finish
