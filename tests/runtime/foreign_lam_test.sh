#!/bin/bash
# An MPI that defines LAM's three functions itself hears of releases, however it is linked.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

cd "$scratch" || exit
mpi=$top_srcdir/tests/runtime/foreign_lam.c
user=$top_srcdir/tests/runtime/foreign_lam_user.c
export LD_LIBRARY_PATH=$scratch:$top_builddir/.libs

compile() {
    $CC -fno-builtin -I"$top_srcdir/include" -L. -L"$top_builddir/.libs" -Wl,--no-as-needed "$@"
}

linked() { compile "$user" "$@" && ./a.out; }
preloaded() { compile "$user" "$@" && LD_PRELOAD=$libpinmalloc ./a.out; }
behind_libc() {
    compile -shared -fPIC "$mpi" -o libneedy.so -lpinmalloc
    linked -lneedy
}

# loaded_late LIBRARY...: the MPI is unloaded again, and a release follows.
loaded_late() {
    compile -shared -fPIC -Dmain=run "$user" -o plugin.so "$@"
    python3 -c 'import _ctypes, ctypes, sys
plugin = ctypes.CDLL("./plugin.so")
if plugin.run() != 0 or plugin.transport_open(None) != 0: sys.exit(1)
_ctypes.dlclose(plugin._handle)
bytes(64 << 20)'
}

deaf_alone() { compile "$user" -lplain && [[ $(./a.out) == "0 reports" ]]; }

if replaces_malloc; then
    compile -shared -fPIC "$mpi" -o libplain.so
    compile -shared -fPIC "$mpi" -o libsymbolic.so -Wl,-Bsymbolic
    check "without pinmalloc, it hears nothing" deaf_alone
    check "compiled into the program" linked "$mpi" -lpinmalloc
    check "linked in front of pinmalloc" linked -lplain -lpinmalloc
    check "linked behind pinmalloc" linked -lpinmalloc -lplain
    check "bound to itself, behind a preloaded pinmalloc" preloaded -lsymbolic
    check "under a program that takes the function's address" \
        linked -fno-pie -no-pie -lpinmalloc -lplain
    check "where only the MPI needs pinmalloc, which so comes after libc" behind_libc
    if grep -qx __malloc_hook "$top_builddir/libpinmalloc.exports"; then # jemalloc cannot come late.
        check_with python3 "loaded late, in front of pinmalloc" loaded_late -lplain -lpinmalloc
        check_with python3 "loaded late, behind it" loaded_late -lpinmalloc -lsymbolic
    fi
else
    skip "an MPI's own lam_handle_free" "this memory manager leaves malloc alone"
fi
finish
