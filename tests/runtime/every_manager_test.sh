#!/bin/bash
# Builds and tests the other memory managers. They share one folder, so
# that the common code is compiled once.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

unset MAKEFLAGS TESTS TEST_LOGS
unpack_tarball "$scratch/source" >&2
mkdir "$scratch/source/build"
cd "$scratch/source/build" || exit

# Paths and flags are those of ./bootstrap's build in CI, so that ccache has most objects.
configure() { ../configure --enable-werror "$@"; }

scripts=(tests/build/library_test.sh tests/runtime/foreign_lam_test.sh tests/tools/doctor_test.sh)
passes_with() {
    configure --config-cache --with-memory-manager="$1" | tee configure.log
    grep -E "the memory manager +$1" configure.log
    make -j"$(nproc)" check check_PROGRAMS=tests/runtime/manager_test VERBOSE=yes \
        TESTS="tests/runtime/manager_test ${scripts[*]}"
    # Preloaded, since dlopen has no room for jemalloc's thread-local storage.
    make tests/runtime/late_pool_test
    top_builddir=. LD_PRELOAD="$PWD/.libs/libpinmalloc.so" tests/runtime/late_pool_test
    [[ $1 != jemalloc ]] ||
        timeout 120 env LD_PRELOAD="$PWD/.libs/libpinmalloc.so" "$top_builddir/tests/hooks/releases_test"
}

# refuses MESSAGE OPTION...
refuses() {
    if configure "${@:2}" 2>errors; then false; fi
    grep -F -- "$1" errors
}

for manager in jemalloc external none; do
    if [[ $manager == jemalloc ]] && ! pkg-config jemalloc; then
        skip "--with-memory-manager=jemalloc" "libjemalloc-dev is not installed"
    else
        check "--with-memory-manager=$manager" passes_with "$manager"
    fi
done

check "an unknown manager is refused with the choices" \
    refuses "bundled, jemalloc, external or none" --config-cache --with-memory-manager=hoard
hide_packages=("PKG_CONFIG_LIBDIR=$scratch/nothing" PKG_CONFIG_PATH=)
check "jemalloc, asked for but missing, is named" \
    refuses libjemalloc-dev --with-memory-manager=jemalloc "${hide_packages[@]}"
check "libibverbs, asked for but missing, is named" \
    refuses libibverbs-dev --with-verbs "${hide_packages[@]}"

summarises() { configure "${hide_packages[@]}" | tail -n 20 | grep -F "no (install libibverbs-dev)"; }
check "what is missing but not asked for shows in the summary" summarises
finish
