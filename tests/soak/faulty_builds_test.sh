#!/bin/bash
# The soak must catch a libpinmalloc that lacks any one report, and one that hangs. Each is this
# build's, linked again with one source file edited.
# shellcheck source=tests/soak/soak.sh
. "${top_srcdir:?}/tests/soak/soak.sh"

[[ -f $top_builddir/.libs/libpinmalloc.a ]] || skip_all "this build has no static archive"
unset MAKEFLAGS
export PINMALLOC_CACHE_USERFAULTFD=off # The second net would make up for any report.

object_of() { echo "$(basename "$top_builddir/${1%/*}"/*_la-"$(basename "$1" .cc)".lo .lo).o"; }

# soak_with FILE EDIT SECONDS: leaves what the soak said in $scratch/said. A later mmap must not
# make up for the missing report.
soak_with() {
    local folder net=hooks/calls/map_change.cc
    folder=$(mktemp -d -p "$scratch")
    : >"$scratch/said"
    sed 's/^void report_missed_unmapping(.*{/& return;/' "$top_srcdir/$net" >"$folder/stand_in.cc"
    sed "$2" "$top_srcdir/$1" >>"$folder/stand_in.cc"
    make -s -C "$top_builddir" "$folder/libpinmalloc.so.0" \
        REPLACED="$(object_of "$1") $(object_of $net)" &&
        LD_PRELOAD=$folder/libpinmalloc.so.0 "${soak[@]}" "$3" 1 10 &>"$scratch/said"
}

# catches MESSAGE FILE EDIT
catches() {
    if sed "$3" "$top_srcdir/$2" | cmp -s - "$top_srcdir/$2"; then
        echo "'$3' no longer changes $2"
        false
    fi
    soak_with "$2" "$3" 60 || true
    cat "$scratch/said"
    grep -q "FAILED: $1" "$scratch/said"
}

lacks() { check "no report $1: a stale transfer" catches "stale transfer" "${@:2}"; }

check "with nothing edited, it passes" soak_with hooks/calls/effects.cc '' 3

lacks "from the heap" malloc/pages/release.cc \
    's/report_around(/[](Range all, auto release) { const AlreadyReported lie(all); return release(all); }(/'
# No cache keeps a file's pages, so the reports of cuts are left to tests/hooks.
lacks "of munmap" hooks/calls/entry.cc 's/if (!unmaps || !AlreadyReported::covers(range))/if (!unmaps)/'
for call in mmap shmdt; do
    lacks "of $call" hooks/calls/effects.cc "s/^void report_releases(.*{/& if (call.number == SYS_$call) return;/"
done
lacks "of what mremap moves" hooks/calls/effects.cc 's/reports.add(unmapping.source);/if (call.number != SYS_mremap) &/'
lacks "of MADV_DONTNEED" hooks/calls/entry.cc 's/if (!unmaps || !Already/if (unmaps \&\& !Already/'
# The soak comes to have libc patched, and the patches must not make up for these two. libc
# discards a stack together with its guard, which lies outside the range that the thread reports.
lacks "of a thread's stack" hooks/interpose/threads.cc \
    's/const Report report(stack);/alignas(16) char lie[sizeof(AlreadyReported)]; new (lie) AlreadyReported(everywhere);/'
lacks "of dlclose" hooks/interpose/unloading.cc 's/closing->add(image->range())//; /note_bypass(/d'

check "a gate that stays closed: a hang" \
    catches hang dispatch/quiesce.cc '/^void end_turn/,/^}/{/gate::open/d}'
finish
