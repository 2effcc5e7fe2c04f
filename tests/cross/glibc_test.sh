#!/bin/bash
# The build for the oldest glibc proves on each what this machine's own build proves here.
# shellcheck source=tests/cross/glibc.sh
. "${top_srcdir:?}/tests/cross/glibc.sh"

library=$variant/.libs/libpinmalloc.so

# proves WAY LIBRARY COMPILER...: prints the coverage that the self-test proves.
proves() {
    local link=() preload=
    [[ $1 != linked ]] || link=("-Wl,--no-as-needed,-rpath,${2%/*}" "$2")
    [[ $1 != preloaded ]] || preload=$2
    "${@:3}" "$top_srcdir/tests/hooks/register.c" "${link[@]}" -Wl,--no-as-needed -ldl -lpthread -lrt \
        -o "$scratch/register"
    LD_PRELOAD=$preload "$scratch/register" "$2"
}

proves_the_same() {
    local here there
    here=$(proves "$1" "$libpinmalloc" cc)
    there=$(proves "$1" "$library" "$tools-gcc" "$(program_flags)")
    echo "here: $here; there: $there"
    [[ $here == proved* && $there == "$here" ]]
}

# Also shows that the programs really run on that glibc.
loads_every_library() {
    local each version
    version=$(grep -aoP 'release version \K2\.[0-9]+' glibc/libc.so.6)
    echo '#include <gnu/libc-version.h>
          #include <stdio.h>
          int main(void) { return puts(gnu_get_libc_version()) < 0; }' |
        "$tools-gcc" "$(program_flags)" -x c - -o "$scratch/version"
    for each in "$variant"/.libs/libpinmalloc*.so; do
        LD_BIND_NOW=1 LD_PRELOAD="$library $each" "$scratch/version" &>"$scratch/said"
        diff "$scratch/said" <(echo "$version")
    done
}

has_one_allocator() {
    local road source=$top_srcdir/tests/compat/ptmalloc/look_up.c
    "$tools-gcc" -D_GNU_SOURCE -DLIBRARY -shared -fPIC "$source" -ldl -o "$scratch/behind.so"
    "$tools-gcc" "$(program_flags)" -D_GNU_SOURCE "$source" -ldl -o "$scratch/look_up"
    cd "$scratch"
    for road in libc dependent next version detour; do
        LD_PRELOAD=$library ./look_up $road GLIBC_2.2.5
    done
}

check "GCC 11 builds it for glibc 2.28, hardened" build_for_oldest tests/hooks/releases_test
for glibc in 2.28 2.34 2.39 newest; do
    use_glibc $glibc
    check "$glibc: every library loads" loads_every_library
    check "$glibc: every search finds our allocator" has_one_allocator
    for way in preloaded linked late; do
        check "$glibc, $way: the self-test proves the same" proves_the_same $way
    done
    [[ $glibc != 2.28 && $glibc != newest ]] ||
        relay "$glibc, preloaded" env LD_PRELOAD="$library" tests/hooks/releases_test
done
finish
