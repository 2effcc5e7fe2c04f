#!/bin/bash
# The examples for the authors of libraries: the C++ hold, and the queue from Python.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
cd "$scratch" || exit

# build SOURCE OPTION...
build() {
    $CXX -std=c++11 -Wall -Wextra -Werror -I"$top_srcdir/include" "$top_srcdir/$1" -o program \
        -L"$top_builddir/.libs" -Wl,-rpath,"$top_builddir/.libs" -lpinmalloc-cache -lpinmalloc "${@:2}"
}

hold_puts_itself_back() {
    build tests/examples/holds.cc
    ./program
    echo '#include <pinmalloc/hold.hpp>' |
        $CXX -fno-exceptions -fsyntax-only -I"$top_srcdir/include" -x c++ -
}

reads_a_file() {
    build examples/hold/read_file.cc -luring
    head -c 5000001 /dev/urandom >data
    ./program data 2>said | cmp - data
    grep -E '^(1[6-9]|20) hits, [1-5] misses$' said
}

# python_cache_stays_true PRELOAD
python_cache_stays_true() {
    LD_PRELOAD=$1 timeout 60 python3 "$top_srcdir/examples/python/queue_cache.py" "$libpinmalloc" |
        diff - <(printf '%s\n' 'first use: 1' 'second use: 1' 'deregistered 1' 'after the release: 2')
}

check "a hold puts itself back, once" hold_puts_itself_back
if "$top_builddir/examples/demo/transfers" cached 2>&1 | grep -q 'of 401'; then
    check "a file is read through the io_uring cache" reads_a_file
else
    skip "a file is read through the io_uring cache" "io_uring is not available"
fi
check_with python3 "a cache in Python, preloaded" python_cache_stays_true "$libpinmalloc"
check_with python3 "and loaded by ctypes" python_cache_stays_true ""
finish
