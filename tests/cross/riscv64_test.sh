#!/bin/bash
# RISC-V stands for the architectures that have no file in hooks/patch/.
# shellcheck source=tests/cross/cross.sh
. "${top_srcdir:?}/tests/cross/cross.sh"

build() {
    cross_configure CXXFLAGS=-O1
    cross_make libpinmalloc.la tests/hooks/register
}

use_architecture riscv64
check "it builds" build
check "preloaded, the self-test proves every flag" \
    registering '^proved 0x1f1f$' -E "LD_PRELOAD=$variant/.libs/libpinmalloc.so"
check "loaded late, it says that it is unsupported" registering '^refused: .*architecture'
finish
