# shellcheck shell=bash
# One build with the oldest compiler, against the oldest glibc, with the flags that distributions
# set; and the means to run it on other glibcs. Those of Enterprise Linux come from conda-forge.
# shellcheck source=tests/cross/cross.sh
. "${top_srcdir:?}/tests/cross/cross.sh"

[[ $(uname -m) == x86_64 ]] || skip_all "the other glibcs are fetched for x86-64 only"
toolchain=$downloads/gcc-11
tools=$toolchain/bin/x86_64-conda-linux-gnu
hardening='-O2 -flto=auto -fexceptions -Wp,-D_FORTIFY_SOURCE=2 -Wp,-D_GLIBCXX_ASSERTIONS'
hardening+=' -fstack-protector-strong -fstack-clash-protection -fcf-protection'

# Programs find their loader and glibc through the link `glibc`. So they need no wrapper, and the
# system's programs that they start are not affected.
program_flags() {
    echo "-Wl,--disable-new-dtags,-rpath,$variant/glibc,-I,$variant/glibc/ld-linux-x86-64.so.2"
}

# use_glibc VERSION: 2.28, 2.34 and 2.39 are Enterprise Linux 8, 9 and 10; `newest` is Debian's sid.
use_glibc() {
    local root
    if [[ $1 == newest ]]; then
        root=$downloads/glibc-sid-$(date +%Y-%m)
        unpack_debian "$root" amd64 sid libc6
        ln -sfn "$root/usr/lib/x86_64-linux-gnu" glibc
    else
        root=$downloads/glibc-$1
        unpack_conda "$root" "sysroot_linux-64=$1"
        ln -sfn "$root/x86_64-conda-linux-gnu/sysroot/lib64" glibc
    fi
}

# build_for_oldest TEST-PROGRAM...
build_for_oldest() {
    local ccache
    ccache=$(command -v ccache) || true
    [[ -f Makefile ]] || "$top_srcdir/configure" --enable-werror --disable-static \
        CC="$ccache $tools-gcc" CXX="$ccache $tools-g++" AR="$tools-gcc-ar" NM="$tools-gcc-nm" \
        RANLIB="$tools-gcc-ranlib" CFLAGS="$hardening" CXXFLAGS="$hardening" \
        LDFLAGS=-Wl,--disable-new-dtags PKG_CONFIG_LIBDIR="$toolchain/lib/pkgconfig" PKG_CONFIG_PATH=
    cross_make
    cross_make CFLAGS=-O0 CXXFLAGS=-O0 LDFLAGS="$(program_flags)" "$@"
}

unpack_conda "$toolchain" gxx_linux-64=11 sysroot_linux-64=2.28 check liburing rdma-core
use_variant oldest
use_glibc 2.28
