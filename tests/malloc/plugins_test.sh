#!/bin/bash
# C++ plug-ins of a C program, where pinmalloc is preloaded or comes with the plug-in.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
here=$top_srcdir/tests/malloc
libraries=$top_builddir/.libs
cd "$scratch" || exit
ulimit -c 0

$CC -D_GNU_SOURCE -rdynamic "$here/plugin_host.c" -o host -ldl
$CXX -std=c++20 -fno-builtin -fPIC -c "$here/sharing_plugin.cc" -o plugin.o
$CXX -shared -pthread plugin.o -o plain.so
$CXX -shared -pthread plugin.o -o linked.so -L"$libraries" -Wl,-rpath,"$libraries" -lpinmalloc

preloaded() { timeout 20 env LD_PRELOAD="$libpinmalloc" "$@"; }
never_walks() { preloaded ./host now ./plain.so | grep -x '0 walks'; }

check "a plug-in that brings pinmalloc shares blocks with a libstdc++ that came earlier" \
    ./host now ./linked.so libstdc++.so.6
check "and with libc, if it is bound deeply" ./host deep ./linked.so
check "a deeply bound one shares blocks with a preloaded pinmalloc" preloaded ./host deep ./plain.so
check "a program's own dl_iterate_phdr is not called" never_walks
check "a constructor may wait for a thread that calls pthread_atfork" \
    preloaded WAIT_FOR_A_THREAD=1 ./host now ./plain.so
finish
