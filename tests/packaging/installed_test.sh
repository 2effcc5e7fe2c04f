#!/bin/bash
# Installs from the tarball under a fresh prefix, moves that, deletes the source and the build, and
# uses what is left in every way that docs/installing.md and docs/site.md describe. An ordinary
# user runs the results.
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
    ../configure --config-cache --enable-werror --prefix="$scratch/first"
    make -j"$(nproc)" install
    mv "$scratch/first" "$prefix"
    make install DESTDIR="$scratch/staged"
    make uninstall DESTDIR="$scratch/staged"
    find "$scratch/staged" ! -type d | diff - /dev/null
    cd ../.. && rm -rf source
}

hears() { as_user "$1" | diff - <(printf '%s: heard\n' free munmap); }

caches() { as_user "$1" | grep -x '100 transfers, 1 registered'; }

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

# pkg_config_serves_the_cache OPTION-FOR-CC [OPTION-FOR-PKG-CONFIG]
pkg_config_serves_the_cache() {
    local flags
    read -ra flags < <(pkg-config "${@:2}" --cflags --libs pinmalloc-cache)
    $CC -Wl,--fatal-warnings "$1" "$example/count.c" "${flags[@]}" -o program
    caches ./program
}

cache_needs_no_device_library() {
    ldd "$prefix/lib/libpinmalloc-cache.so" | tee needed
    grep -F "$prefix/lib/libpinmalloc.so.0" needed
    ! grep -E 'libibverbs|liburing' needed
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
    caches ./count
}

macro_finds_no_cache() {
    cp -a "$prefix" "$scratch/lean"
    rm "$scratch"/lean/lib/libpinmalloc-cache.*
    configure_example --with-pinmalloc="$scratch/lean"
    make
    [[ -e listen && ! -e count ]]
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
add_library(middle STATIC count.c)
target_link_libraries(middle PRIVATE pinmalloc::cache)
file(WRITE \${CMAKE_BINARY_DIR}/empty.c "")
add_executable(count_indirect \${CMAKE_BINARY_DIR}/empty.c)
target_link_libraries(count_indirect PRIVATE middle)
add_executable(count_archive count.c)
target_link_libraries(count_archive PRIVATE pinmalloc::static pinmalloc::cache)
add_executable(count_static count.c)
target_link_libraries(count_static PRIVATE pinmalloc::cache pinmalloc::static -static)
END
    cmake -S cmake-source -B cmake-build -DCMAKE_PREFIX_PATH="$prefix" \
        -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed
    cmake --build cmake-build
    hears cmake-build/listen
    on_our_heap 0 cmake-build/idle_pinmalloc
    on_our_heap 0 cmake-build/idle_static
    for name in count count_indirect count_archive count_static; do caches cmake-build/$name; done
    ! readelf --dynamic cmake-build/count_archive | grep libpinmalloc
}

# cmake_finds ARGUMENT...: of find_package.
cmake_finds() {
    cd "$(mktemp -d -p "$scratch")"
    printf '%s\n' 'cmake_minimum_required(VERSION 3.13)' 'project(p NONE)' \
        "find_package(pinmalloc REQUIRED $*)" >CMakeLists.txt
    cmake . -DCMAKE_PREFIX_PATH="$prefix" &>said
}

cmake_judges_components() {
    cmake_finds COMPONENTS static cache OPTIONAL_COMPONENTS gpu
    if cmake_finds COMPONENTS cahce; then false; fi
    grep '"cahce"' said
}

# module_serves COMMAND: the command prints shell code, as both kinds of modules do.
module_serves() {
    mkdir -p "site/pinmalloc"
    ln -sf "$prefix"/share/modulefiles/pinmalloc/* site/pinmalloc
    export MODULEPATH=$scratch/site:$prefix/share/modulefiles HOME=$scratch
    unset PKG_CONFIG_PATH
    eval "$("$1" bash load pinmalloc)"
    [[ $(command -v pinmalloc) == "$prefix/bin/pinmalloc" && -z ${LD_PRELOAD-} ]]
    link "$CC" "$example/listen.c"
    hears ./program
    eval "$("$1" bash load pinmalloc-preload)"
    grep -F "$prefix/lib/libpinmalloc.so" /proc/self/maps
    eval "$("$1" bash unload pinmalloc-preload)"
    [[ -z ${LD_PRELOAD-} ]]
}

# prolog_says LINE [VARIABLE=VALUE...]
prolog_says() { env "${@:2}" "$prefix/share/pinmalloc/slurm-task-prolog" | diff - <(echo "$1"); }

prolog_serves() {
    local ours=$prefix/lib/libpinmalloc.so.0
    prolog_says "export LD_PRELOAD=$ours"
    prolog_says "export LD_PRELOAD=$ours" LD_PRELOAD="$ours" PINMALLOC_DISABLE=0
    prolog_says "export LD_PRELOAD=libm.so.6:$ours" LD_PRELOAD=libm.so.6
    prolog_says "export LD_PRELOAD=libm.so.6" LD_PRELOAD="libm.so.6 $ours" PINMALLOC_DISABLE=' Yes'
    prolog_says "unset LD_PRELOAD" LD_PRELOAD="$ours" PINMALLOC_DISABLE=1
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

(($# > 0)) || check "the tarball installs and uninstalls" install_from_tarball
check "the command finds its libraries" command_works "$prefix"
check "also under a name with a space" moved_command_works
check_with jq "pkg-config: shared" pkg_config_serves "$rpath"
check_with jq "pkg-config: fully static" pkg_config_serves -static
check_with jq "pkg-config: static PIE" pkg_config_serves -static-pie
check "pkg-config: the cache, shared" pkg_config_serves_the_cache "$rpath"
check "pkg-config: the cache, fully static" pkg_config_serves_the_cache -static --static
check "the cache finds libpinmalloc, and needs no device's library" cache_needs_no_device_library
check "the archive in a dynamic program" archive_in_a_dynamic_program
check_with gfortran "Fortran's allocate, linked and preloaded" fortran_is_served
check_with autoreconf "Autoconf: shared" macro_serves LDFLAGS=-Wl,--as-needed
check_with autoreconf "Autoconf: fully static" macro_serves LDFLAGS=-static
check_with autoreconf "Autoconf: with no folder, pkg-config knows it" macro_asks_pkg_config
check_with autoreconf "Autoconf: without the option" macro_is_optional
check_with autoreconf "Autoconf: a wrong folder is named" macro_names_a_wrong_folder
check_with autoreconf "Autoconf: a missing cache is noticed" macro_finds_no_cache
check_with cmake "CMake: shared and static, with the cache too" cmake_serves
check_with cmake "CMake: an unknown component is refused" cmake_judges_components
modules=${LMOD_CMD:-modulecmd}
check_with "$modules" "the module files, with ${modules##*/}" module_serves "$modules"
check "Slurm's task prolog" prolog_serves
finish
