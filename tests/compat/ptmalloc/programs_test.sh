#!/bin/bash
# Old programs, however they are linked: the environment, the hooks, and plug-ins that see glibc.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
here=$top_srcdir/tests/compat/ptmalloc
libraries=$top_builddir/.libs
cd "$scratch" || exit
ulimit -c 0
read -ra compiler <<<"$CC"
shared=(-L"$libraries" "-Wl,-rpath,$libraries" "-Wl,--no-as-needed" -lpinmalloc)
archive=libpinmalloc.a

# build PROGRAM SOURCE FLAG...
build() {
    "${compiler[@]}" -D_GNU_SOURCE -fno-builtin -pthread -I"$top_srcdir/include" -o "$1" \
        "$here/$2" "${@:3}"
}

# prints TEXT VARIABLE=VALUE...: from glibc 2.41 on, the loader has its own warnings about these.
prints() { diff <(echo "$1") <(env "${@:2}" ./probe 2>&1 | grep -v '^WARNING: ld.so:'); }

# links_statically FLAG...: with neither glibc's malloc nor, unasked, our hooks.
links_statically() {
    build static probe.c "$archive" -Wl,-Map,map "$@"
    if grep -E 'libc\.a\(malloc\.o\)|hook_variables' map; then return 1; fi
    ./static all
    [[ $(MALLOC_PERTURB_=1 ./static) == "releases=1 fill=254" ]]
}

# old_source_builds QUALIFIER: the header comes first, and must leave the source its choice of libc's features.
old_source_builds() {
    cat >old.c <<END
#define _GNU_SOURCE
#include <malloc.h>
#include <sys/mman.h>
static int started;
static void start(void) { started = 1; }
void (*$1 __malloc_initialize_hook)(void) = start;
int main(void) { cfree(malloc(MREMAP_MAYMOVE)); return __free_hook != NULL || !started; }
END
    "${compiler[@]}" -Wall -Werror -I"$top_srcdir/include" -include pinmalloc/ptmalloc.h \
        old.c "${shared[@]}" -o old
    ./old
}

prints_xml() { ./probe all | python3 -c 'import sys, xml.dom.minidom as x; x.parse(sys.stdin)'; }

# hooks_work FLAG...
hooks_work() { build hook_user hook_user.c "$@" && ./hook_user; }

# old_binary_works FLAG...: it knows nothing of us, and glibc alone would not call its hooks.
old_binary_works() {
    build old hook_user.c -DOLD_GLIBC="\"$old_version\"" "$@"
    if ./old; then return 1; fi
    LD_PRELOAD=$libpinmalloc ./old
}

# old_library_works FLAG...
old_library_works() {
    build libold.so hook_user.c -DOLD_GLIBC="\"$old_version\"" -DFROM_THE_START -shared -fPIC "$@"
    "${compiler[@]}" -o old ./libold.so
    LD_PRELOAD=$libpinmalloc ./old
}

hooks_work_in_a_plugin() {
    build hooks.so hook_user.c -DPLUGIN -shared -fPIC
    ./deep_host hooks ./hooks.so
}

# instructions FLAG...: what the loop of pairs.c takes.
instructions() {
    build pairs pairs.c -O2 "${shared[@]}" "$@"
    valgrind -q --tool=callgrind --callgrind-out-file=counts --toggle-collect=make_pairs ./pairs
    sed -n 's/^summary: //p' counts
}

# keeps_fast_paths FLAG: closed, they take five times as many instructions.
keeps_fast_paths() {
    local plain guarded
    plain=$(instructions)
    guarded=$(instructions "$1")
    echo "$plain instructions, and $guarded with $1"
    ((guarded > plain && guarded < 2 * plain))
}

# finds_ours ROAD...: each in a process that has made no other search.
finds_ours() { for road; do ./look_up "$road" "$libc_version"; done; }

archive_is_the_only_allocator() {
    build look_up look_up.c "$archive" -ldl
    finds_ours libc dependent next version
    build deep_static deep_host.c "$archive" -ldl
    ./deep_static exchange ./deep.so
}

cp "$libraries/$archive" .
AR="ar" "$top_srcdir/packaging/prelink-archive" $archive # As it is installed.
build probe probe.c "${shared[@]}"
check "with no variable, the heap releases and does not fill" prints "releases=1 fill=0"
check "the MALLOC_*_ variables" prints "releases=0 fill=254" \
    MALLOC_TRIM_THRESHOLD_=-1 MALLOC_MMAP_MAX_=0 MALLOC_PERTURB_=1
check "their GLIBC_TUNABLES spellings" prints "releases=0 fill=239" GLIBC_TUNABLES="$(printf \
    'glibc.malloc.%s:' mmap_max=0 arena_max=2 trim_threshold=0xffffffffffffffff perturb=0x10)"
check "the last tunable wins, also over a variable" prints "releases=1 fill=247" \
    GLIBC_TUNABLES=glibc.malloc.perturb=1:glibc.malloc.perturb=010 MALLOC_PERTURB_=2
check "a threshold with a unit" prints "releases=0 fill=0" \
    MALLOC_TRIM_THRESHOLD_=1G MALLOC_MMAP_MAX_=0
check "with no variable, a block of 1 MiB stays" ./probe keeps 1
check "a low MALLOC_TRIM_THRESHOLD_ alone" env MALLOC_TRIM_THRESHOLD_=0 ./probe releases 1
check "a low MALLOC_MMAP_THRESHOLD_ alone" env MALLOC_MMAP_THRESHOLD_=65536 ./probe releases 1
check "high values of both" \
    env MALLOC_TRIM_THRESHOLD_=-1 MALLOC_MMAP_THRESHOLD_=1G ./probe keeps 256
check "a bad value gets a warning" prints \
    $'pinmalloc: MALLOC_PERTURB_=lots is no number; ignored\nreleases=1 fill=0' MALLOC_PERTURB_=lots
check "a program may close every descriptor" ./probe closed
check_with python3 "malloc_info prints XML" prints_xml
check "old source builds unchanged" old_source_builds ""
check "also with a volatile initialize hook" old_source_builds __MALLOC_HOOK_VOLATILE
check "a static link" links_statically
check "a fully static link" links_statically -static

check "hooks that main sets" hooks_work "${shared[@]}"
check "__malloc_initialize_hook comes before any block, libstdc++'s too" \
    hooks_work -DFROM_THE_START "${shared[@]}" -lstdc++
check "hooks in a static link" hooks_work "$archive"
check "hooks in a fully static link" hooks_work -DFROM_THE_START "$archive" -static
old_version=$(nm -D "$("${compiler[@]}" -print-file-name=libc.so.6)" | sed -n 's/.* __free_hook@//p')
if [[ $old_version == GLIBC_* ]]; then
    check "an old binary, with copy relocations" old_binary_works -fno-pie -no-pie
    check "an old binary that defines the initialize hook" \
        old_binary_works -fPIC -DFROM_THE_START -rdynamic
    check "an old library that does" old_library_works -Wl,--hash-style=gnu
    check "also with the older hash table" old_library_works -Wl,--hash-style=sysv
else
    skip "old binaries" "this glibc has no hooks that are kept for them alone"
fi

build deep_host deep_host.c "${shared[@]}" -ldl
build deep.so deep_plugin.c -shared -fPIC -Wl,-z,lazy
check "a program that refers to no hook gets no layer" ./deep_host no_hooks ./deep.so
check_with valgrind "a hook that is not set leaves the fast paths open" keeps_fast_paths -DNAMES_HOOK
check_with valgrind "so does a wrapper of malloc" keeps_fast_paths -DWRAPS_MALLOC
check "hooks that a plug-in sets" hooks_work_in_a_plugin
check "blocks pass to and from an RTLD_DEEPBIND plug-in" ./deep_host exchange ./deep.so
check "and one that is bound lazily" ./deep_host lazy ./deep.so
check "and in the checking mode" env PINMALLOC_CHECK=1 ./deep_host exchange ./deep.so
check "and one that dlmopen loads" ./deep_host dlmopen ./deep.so
check "its constructor's blocks are the heap's, and are reported" ./deep_host early ./deep.so
check "its constructor's mallopt stops our releases" env KEEP_PAGES=1 ./deep_host tune ./deep.so
check "and its malloc_trim trims our heap" ./deep_host tune ./deep.so

libc_version=$(nm -D "$("${compiler[@]}" -print-file-name=libc.so.6)" | sed -n 's/.* malloc@@//p')
build behind.so look_up.c -DLIBRARY -shared -fPIC -ldl
build look_up look_up.c "${shared[@]}" -ldl
check "libc's handle gives our functions" finds_ours libc
check "so does that of a library which needs libc" finds_ours dependent
check "so does RTLD_NEXT from behind us" finds_ours next
check "so does dlvsym" finds_ours version
check "so does libc's own dlsym" finds_ours detour
check "the archive too is the only allocator" archive_is_the_only_allocator
check_with python3 "ctypes frees, reallocates and trims through libc's handle" \
    env LD_PRELOAD="$libpinmalloc" python3 "$here/libc_handle.py"
finish
