#!/bin/bash
# pinmalloc compare. Its verdicts are tested on memory, which does not depend on the machine's load.
# shellcheck source=tests/support/tap.sh
# shellcheck disable=SC2016 # The dollars are jq's, or an inner shell's.
. "${top_srcdir:?}/tests/support/tap.sh"
command -v jq >/dev/null || skip_all "jq is not installed"

copy_command
cd "$scratch" || exit
exec </dev/null

# touch-pages MIB-WITH MIB-WITHOUT: maps and writes so much, by whether pinmalloc is loaded.
$CC -x c - -o touch-pages -ldl <<<'#include <dlfcn.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    int main(int count, char** words) {
        size_t size = (size_t)atoi(words[dlsym(0, "pinmalloc_counter") ? 1 : 2]) << 20;
        void* pages = mmap(0, size, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(pages, size, MADV_NOHUGEPAGE), memset(pages, 1, size);
    }'
$CC -w -fno-builtin -shared -fPIC -x c - -o libother.so <<<'void* __libc_malloc(unsigned long);
    void* malloc(unsigned long size) { return __libc_malloc(size); }'

# shows CONDITION ARGUMENT...
shows() { { "$pinmalloc" compare --json "${@:2}" || [[ $? == 1 ]]; } | tee /dev/stderr | jq -e "$1"; }

# refuses STATUS MESSAGE ARGUMENT...
refuses() {
    "$pinmalloc" compare "${@:3}" 2>said || [[ $? == "$1" ]]
    grep -F -- "$2" said
}

verdicts() {
    shows '.verdict | test("^pinmalloc takes .*[67]\\d% less peak RSS")' ./touch-pages 10 40
    shows '.verdict | test("^pinmalloc takes .*3\\.\\d times the peak RSS")' ./touch-pages 40 10
    shows '.verdict | test("RSS") | not' ./touch-pages 10 10
    shows '.verdict | test("3 rounds")' --rounds=2 ./touch-pages 10 40
}

# A loaded machine may delay a few runs, but hardly all those of one allocator.
no_difference() { "$pinmalloc" compare --rounds=9 true | grep '^Verdict: pinmalloc makes no difference'; }

agrees_with_time() {
    /usr/bin/time -o figures -f '%M %R' ./touch-pages 40 40
    read -r size faults <figures
    shows ".allocators[0] | (.peak_rss_bytes.median / 1024 / $size | . > 0.98 and . < 1.02) and
        (.page_faults.median / $faults | . > 0.95 and . < 1.05)" --rounds=1 ./touch-pages 40 40
}

children_count() {
    shows '.allocators[1] | .peak_rss_bytes.least > 30e6 and .cpu_seconds.least > 0 and
        .wall_seconds.least >= 0.1' --rounds=1 -- sh -c './touch-pages 30 1 & sleep 0.1; wait'
}

each_gets_its_turn_and_its_library() {
    echo 'echo "$(sed "s,/[^:]*/,,g" <<<"$LD_PRELOAD") $PINMALLOC_DISABLE $(cat)" >>turns' >note
    echo input >input
    LD_PRELOAD=$PWD/.libs/libpinmalloc.so.0 "$pinmalloc" compare --rounds=2 --with libother.so \
        -- bash note <input | grep -E '^ +other '
    local none=' on input' ours='libpinmalloc.so.0  input' other='libother.so on input'
    printf '%s\n' "$none" "$none" "$ours" "$other" "$ours" "$other" "$none" | diff - turns
}

another_build_of_pinmalloc() {
    shows '.allocators[2] | .name == "next" and .failure == null' --rounds=1 \
        --with "next=$PWD/.libs/libpinmalloc.so.0" sh -c 'test -z "$PINMALLOC_DISABLE"'
}

a_failure_is_named() {
    local script='case $LD_PRELOAD in *other*) echo "out of luck" >&2; kill -ABRT $$;; esac'
    shows '.allocators[2].stderr == "out of luck\n" and .allocators[1].failure == null and
        (.verdict | test("the command failed under mine, where it was killed by signal 6"))' \
        --with mine=./libother.so sh -c "$script"
    if "$pinmalloc" compare false >said; then false; fi
    grep 'failed without pinmalloc, where it exited with status 1' said
}

words_stay_text() { shows '.command == ["echo", "a\"\\ $b", "\ufffd"]' --rounds=1 echo 'a"\ $b' $'\xff'; }

bad_input() {
    refuses 127 'cannot run missing' missing
    refuses 125 'needs a command' --json
    refuses 125 "from 1 to 1000, not '0'" --rounds=0 true
    refuses 125 'libmissing.so does not replace malloc' --with=libmissing.so true
    refuses 125 'libm.so.6 does not replace malloc' --with=libm.so.6 true
    refuses 125 'two allocators are called pinmalloc' --with=pinmalloc=./libother.so true
}

check "the verdict follows the figures" verdicts
check "it is 'no difference' where there is none" no_difference
check_with /usr/bin/time "the figures agree with those of time(1)" agrees_with_time
check "they include the command's children" children_count
check "allocators take turns, each alone and with the same input" each_gets_its_turn_and_its_library
check "one of them may be another build of pinmalloc" another_build_of_pinmalloc
check "a run that fails is named" a_failure_is_named
check "the command's words stay text" words_stay_text
check "bad input is refused" bad_input
finish
