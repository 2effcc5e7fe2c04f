#!/bin/bash
# Programs and tools that have their own ideas about malloc, libc or the C++ run time.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
here=$top_srcdir/tests/runtime
cd "$scratch" || exit
ulimit -c 0

preloaded() { timeout 20 env LD_PRELOAD="$libpinmalloc" "$@"; }

own_malloc_gets_new_and_delete() {
    $CXX -std=c++20 -fno-builtin "$@" "$here/own_malloc.cc" -o own_malloc
    ./own_malloc
    preloaded ./own_malloc
}
check "new and delete reach a malloc that the program brings" own_malloc_gets_new_and_delete
check "and one that passes calls on, with a header" own_malloc_gets_new_and_delete -DPASS_ON

$CC -D_GNU_SOURCE -shared -fPIC -fno-builtin "$here/tracer.c" -o tracer.so -ldl
$CC -pthread -fno-builtin "$here/busy.c" -o busy
traced() { timeout 20 env LD_PRELOAD="$1" ./busy; }
check "a tool whose wrappers of libc allocate may come first" traced "./tracer.so $libpinmalloc"
check "or second" traced "$libpinmalloc ./tracer.so"

$CC "$here/plugin_host.c" -o host -ldl
$CXX -std=c++20 -fPIC -c "$here/failing_new.cc" -o new.o
$CXX -shared new.o -o shared.so
$CXX -shared -static-libstdc++ new.o -o static.so
cp static.so static-too.so
check "a failed new throws in a plug-in with a run time of its own" preloaded ./host ./static.so
check "and in each of several" preloaded ./host ./static.so ./shared.so ./static-too.so
if $CC -shared new.o -l:libc++abi.so.1 -lgcc_s -o llvm.so 2>/dev/null; then
    check "and under LLVM's, beside GNU's" preloaded ./host ./shared.so ./llvm.so
else
    skip "and under LLVM's, beside GNU's" "libc++abi is not installed"
fi

libraries=$top_builddir/.libs
unloads() {
    $CC -shared -fPIC -I"$top_srcdir/include" "$here/archive_plugin.c" -o archive.so \
        "$libraries/libpinmalloc-cache.a" "$@" -pthread -ldl -lrt
    timeout 20 ./host ./archive.so
}
if [[ -f $libraries/libpinmalloc.a ]]; then
    check "a plug-in that holds our archives may be unloaded" unloads "$libraries/libpinmalloc.a"
    check "or the cache's alone" unloads "$libpinmalloc" -Wl,-rpath,"$libraries"
else
    skip "a plug-in that holds our archives may be unloaded" "this build has no static archive"
fi
finish
