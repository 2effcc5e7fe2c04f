#!/bin/bash
# Real UCP and UCX's real cache: on libpinmalloc-ucm, and fed by libpinmalloc.
# UCX_ROOT names an unpacked Debian root, with libucx0, libucx-dev and, if newer, libc6.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"

here=$top_srcdir/tests/compat/ucm
on_ours="$top_builddir/.libs/libpinmalloc-ucm.so $libpinmalloc"
export UCX_TLS=self UCX_RCACHE_ENABLE=y UCX_WARN_UNUSED_ENV_VARS=n
# UCX's modules for GPUs would call our stand-in for a driver.
export UCX_MODULES=cma
cd "$scratch" || exit

flags=()
loader=()
if [[ ${UCX_ROOT-} ]]; then
    libraries=$UCX_ROOT/usr/lib/$($CC -dumpmachine)
    flags=(-I"$UCX_ROOT/usr/include" -L"$libraries" "-Wl,--allow-shlib-undefined")
    loader=("$(readelf -p .interp /bin/sh | grep -o '/.*')" --library-path "$libraries")
    [[ ! -e $libraries/${loader[0]##*/} ]] || loader[0]=$libraries/${loader[0]##*/}
fi

build_user() { $CC -w "$here/ucp_user.c" -o user "${flags[@]}" -lucp -lucs; }

# gets OUTPUT PRELOAD [DRIVER]
gets() {
    local output
    output=$(timeout -k 1 30 env LD_PRELOAD="$2" "${loader[@]}" ./user "${@:3}")
    echo "$output"
    [[ ${output##*$'\n'} == "$1" ]]
}

fed() { gets "context, hit, miss" "$libpinmalloc"; }

# library SONAME OPTION...
library() { $CC -shared -fPIC "$here/gpu.c" -Wl,-soname,"$1" -o "$1" "${@:2}" "${flags[@]}"; }

with_unwatched_gpu() {
    library "$1"
    gets "no cache" "$on_ours" "./$1"
}

with_watched_gpu() {
    library libucm_cuda.so.0 -lucm
    library libcuda.so.1 -Wl,--no-as-needed,-rpath,"$PWD" libucm_cuda.so.0
    gets "context, hit, miss, miss" "$on_ours" ./libcuda.so.1
}

[[ ! -e /dev/nvidiactl && ! -e /dev/kfd ]] || skip_all "this machine has a real GPU"
check "a user of UCP builds" build_user
check "on its own hooks, UCX hits on pages that have gone" gets "context, hit, hit" ""
check "on libpinmalloc-ucm, UCP has its cache, which hears of that" gets "context, hit, miss" "$on_ours"
check "so does a cache that is fed" fed
for driver in libcuda.so.1 libhsa-runtime64.so.1 libze_loader.so.1; do
    check "device events are refused beside $driver" with_unwatched_gpu $driver
done
check "and relayed, where UCX has a module for the driver" with_watched_gpu
finish
