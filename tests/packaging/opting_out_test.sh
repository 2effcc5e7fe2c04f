#!/bin/bash
# With PINMALLOC_DISABLE, a program runs as if pinmalloc had not been preloaded.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

cd "$scratch" || exit
$CC -D_GNU_SOURCE -fPIE -pie "$top_srcdir/tests/packaging/opting_out.c" -ldl -o program

opted_out() { PINMALLOC_DISABLE=1 LD_PRELOAD=$libpinmalloc "$@"; }

# gets VALUE WHOSE-FUNCTIONS HANDLER [MORE-TO-PRELOAD]
gets() {
    PINMALLOC_DISABLE=$1 LD_PRELOAD="$libpinmalloc ${4-}" ./program 2>&1 |
        diff - <(printf '%s\n' "bound: $2 $2" "looked up: $2 $2" "handler: $3")
}

# A library that caches registrations may rely on it. This one calls it before anybody allocates.
mallopt_reaches_glibc() {
    echo '#include <malloc.h>
          __attribute__((constructor)) static void start(void) { mallopt(M_MMAP_MAX, 0); }' |
        $CC -shared -fPIC -x c - -o early.so
    echo '#include <stdlib.h>
          #include <unistd.h>
          int main(void) { return (char*)malloc(64 << 20) > (char*)sbrk(0); }' |
        $CC -fno-builtin -x c - -x none -Wl,--no-as-needed "$PWD/early.so" -o on_the_break
    opted_out ./on_the_break
}

nothing_is_written() {
    PINMALLOC_STATS=on PINMALLOC_CHECK=on opted_out ./program 2>&1 >/dev/null | diff - /dev/null
}

plugins_and_threads_work() {
    opted_out python3 -c 'import decimal, sqlite3, threading
thread = threading.Thread(target=lambda: print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchone()))
thread.start()' | grep -Fx '(42,)'
}

refusal='PINMALLOC_DISABLE is set'
check "off, the program is pinmalloc's" gets off pinmalloc taken
check "on, no call reaches pinmalloc, and a handler is refused" gets ON other "$refusal"
check "the first call may be mallopt" mallopt_reaches_glibc
check "the other settings do nothing" nothing_is_written
check_with python3 "plug-ins and threads work" plugins_and_threads_work
finish
