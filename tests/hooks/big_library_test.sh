#!/bin/bash
# A look-up from a big library does not read that library's code.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

cd "$scratch" || exit
source=$top_srcdir/tests/hooks/big_library.c

# stays_small LINK-FLAG...: the bulk of the code comes before _init, as lld places it.
stays_small() {
    $CC -D_GNU_SOURCE -DLIBRARY -shared -fPIC "$source" -ldl -o big.so "$@" \
        -Wl,--section-start=.big=0x100000,--section-start=.init=0x4000000
    $CC "$source" ./big.so -o program
    grown=$(LD_PRELOAD=$libpinmalloc ./program)
    ((grown < 8))
}

check "with the C start files" stays_small
check "without them" stays_small -nostartfiles
finish
