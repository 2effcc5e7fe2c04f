#!/bin/bash
# Builds the Debian and RPM packages, unpacks each kind into a root of its own, and uses them there.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

unset MAKEFLAGS CFLAGS CXXFLAGS
cd "$scratch" || exit

# works_in ROOT
works_in() {
    local flags folder name examples
    folder=$(dirname "$(find "$1" -name libpinmalloc.so.0)")
    examples=$(dirname "$(find "$1" -name count.c)")
    "$1/usr/bin/pinmalloc" run -- cat /proc/self/maps | grep -F "$folder/libpinmalloc.so"
    read -ra flags < <(PKG_CONFIG_PATH=$folder/pkgconfig pkg-config --static --cflags --libs pinmalloc-cache)
    for name in listen count; do
        cc -DHAVE_PINMALLOC "$examples/$name.c" "${flags[@]}" -Wl,-rpath,"$folder" -o shared
        cc -DHAVE_PINMALLOC "$examples/$name.c" "${flags[@]}" -static -o static
        ./shared
        ./static
    done
}

# Without the optimiser they build three times as fast; tests/cross/glibc.sh has the usual flags.
debian_packages_work() {
    local package
    DEB_BUILD_OPTIONS="noopt parallel=$(nproc)" DEB_CXXFLAGS_STRIP=-g make -C "$top_builddir" deb
    for package in "$top_builddir"/packages/{libpinmalloc0,libpinmalloc-dev,pinmalloc}_*.deb; do
        dpkg-deb --extract "$package" debian
    done
    works_in "$PWD/debian"
    dpkg-deb --field "$top_builddir"/packages/libpinmalloc0_*.deb Depends | grep -xE 'libc6 [^,]*'
}

# rpm knows nothing of what another package manager has installed, hence --nodeps.
rpm_packages_work() {
    local package
    make -C "$top_builddir" rpm RPM_FLAGS="--nodeps --define 'optflags -O0'"
    mkdir rpm
    for package in "$top_builddir"/packages/RPMS/*/pinmalloc-*.rpm; do
        rpm2cpio "$package" | cpio --directory=rpm --extract --make-directories
    done
    works_in "$PWD/rpm"
}

rm -rf "$top_builddir/packages"
check_with dh "Debian's packages build and work" debian_packages_work
check_with rpmbuild "the RPMs build and work" rpm_packages_work
finish
