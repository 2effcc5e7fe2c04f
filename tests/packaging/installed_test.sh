#!/bin/bash
# Installs from the tarball under a fresh prefix, deletes the source and the build, and uses what is
# left in every way that docs/installing.md describes. An ordinary user runs the results.
# With an argument, tests the copy under that prefix instead.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

unset MAKEFLAGS LD_LIBRARY_PATH
prefix=${1-$scratch/prefix}
example=$prefix/share/doc/pinmalloc/example
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig ACLOCAL_PATH=$prefix/share/aclocal
cd "$scratch" || exit
echo 'int main(void) { return 0; }' >idle.c

# As after ./bootstrap demo, the prefix is chosen only once everything is built.
install_from_tarball() {
    unpack_tarball "$scratch/source"
    mkdir source/build && cd source/build
    ../configure --config-cache --enable-werror
    make -j"$(nproc)"
    ../configure --config-cache --enable-werror --prefix="$prefix"
    make -j"$(nproc)" install
    cd ../.. && rm -rf source
}

hears() { as_user "$1" | diff - <(printf '%s: heard\n' free munmap); }

# on_our_heap LEAST-BYTES COMMAND...
on_our_heap() {
    PINMALLOC_STATS=json as_user "${@:2}" 2>&1 | grep '^{' | jq -es ".[0].heap_used_bytes >= $1"
}

# link COMPILER SOURCE OPTION...: with pkg-config's flags, under --as-needed.
link() {
    local flags static=()
    [[ " $* " != *" -static"* ]] || static=(--static)
    read -ra flags < <(pkg-config "${static[@]}" --cflags --libs pinmalloc)
    $1 -DHAVE_PINMALLOC -Wl,--as-needed,--fatal-warnings "${@:2}" "${flags[@]}" -o program
}

rpath=-Wl,-rpath,$prefix/lib
pkg_config_serves() {
    link "$CC" "$example/listen.c" "$@"
    hears ./program
    link "$CC" idle.c "$@"
    on_our_heap 0 ./program
}

archive_in_a_dynamic_program() {
    $CC -DHAVE_PINMALLOC -I"$prefix/include" "$example/listen.c" "$prefix/lib/libpinmalloc.a" -o program
    hears ./program
}

fortran_is_served() {
    link gfortran "$example/allocate.f90" "$rpath"
    on_our_heap $((32 << 20)) ./program
    gfortran "$example/allocate.f90" -o program
    on_our_heap $((32 << 20)) "$prefix/bin/pinmalloc" run ./program
}

# configure_example OPTION...
configure_example() {
    [[ -d package ]] || { cp -r "$example" package && autoreconf -i package; }
    cd "$(mktemp -d -p "$scratch")" && chmod 755 . && ../package/configure CC="$CC" "$@"
}

macro_serves() {
    configure_example --with-pinmalloc="$prefix" "$@"
    make
    hears ./listen
}

# Old code names LAM's header without a folder.
macro_asks_pkg_config() {
    configure_example --with-pinmalloc
    make CPPFLAGS='-include malloc_wrapper.h'
    hears ./listen
}

macro_is_optional() {
    configure_example
    make
    ./listen | grep "built without"
}

macro_names_a_wrong_folder() {
    if configure_example --with-pinmalloc="$scratch" 2>"$scratch/said"; then false; fi
    grep "pinmalloc was not found under $scratch" "$scratch/said"
}

cmake_serves() {
    cp -r "$example" cmake-source
    cat >>cmake-source/CMakeLists.txt <<END
foreach(target pinmalloc static)
  add_executable(idle_\${target} "$scratch/idle.c")
  target_link_libraries(idle_\${target} PRIVATE pinmalloc::\${target})
endforeach()
END
    cmake -S cmake-source -B cmake-build -DCMAKE_PREFIX_PATH="$prefix" \
        -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed
    cmake --build cmake-build
    hears cmake-build/listen
    on_our_heap 0 cmake-build/idle_pinmalloc
    on_our_heap 0 cmake-build/idle_static
}

# command_works PREFIX
command_works() {
    as_user "$1/bin/pinmalloc" run -- cat /proc/self/maps | grep -F "$1/lib/libpinmalloc.so"
    as_user "$1/bin/pinmalloc" doctor
    [[ ! -e $1/lib/libpinmalloc-verbs.so ]] ||
        as_user "$1/bin/pinmalloc" run --verbs -- cat /proc/self/maps |
        grep -F "$1/lib/libpinmalloc-cache.so"
}

moved_command_works() {
    cp -a "$prefix" "$scratch/another place"
    command_works "$scratch/another place"
}

(($# > 0)) || check "the tarball installs" install_from_tarball
check "the command finds its libraries" command_works "$prefix"
check "also in a prefix that was moved, to a name with a space" moved_command_works
check_with jq "pkg-config: shared" pkg_config_serves "$rpath"
check_with jq "pkg-config: fully static" pkg_config_serves -static
check_with jq "pkg-config: static PIE" pkg_config_serves -static-pie
check "the archive in a dynamic program" archive_in_a_dynamic_program
check_with gfortran "Fortran's allocate, linked and preloaded" fortran_is_served
check_with autoreconf "Autoconf: shared" macro_serves LDFLAGS=-Wl,--as-needed
check_with autoreconf "Autoconf: fully static" macro_serves LDFLAGS=-static
check_with autoreconf "Autoconf: with no folder, pkg-config knows it" macro_asks_pkg_config
check_with autoreconf "Autoconf: without the option" macro_is_optional
check_with autoreconf "Autoconf: a wrong folder is named" macro_names_a_wrong_folder
check_with cmake "CMake: shared and static" cmake_serves
finish
