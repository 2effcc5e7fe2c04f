#!/bin/bash
# Whole programs must print the same with the library preloaded as without.
# shellcheck source=tests/support/tap.sh
. "${top_srcdir:?}/tests/support/tap.sh"
here=$top_builddir/tests/malloc
cd "$scratch" || exit

# same_output COMMAND...: also asks the loader whether malloc really was ours.
same_output() {
    rm -f bindings.*
    "$@" >plain
    LD_PRELOAD=$libpinmalloc LD_DEBUG=bindings LD_DEBUG_OUTPUT=$scratch/bindings "$@" >preloaded
    grep -q "to $libpinmalloc .* symbol \`malloc'" bindings.*
    [[ -s plain ]]
    diff plain preloaded
}

under_ulimit() {
    ulimit -v "$1"
    same_output "${@:2}"
}

run_python() {
    PYTHONMALLOC=malloc python3 - <<'END'
import concurrent.futures, hashlib, json, random, subprocess, zlib
def work(seed):
    rng = random.Random(seed)
    table = {str(i): [rng.random()] * rng.randrange(8) for i in range(10000)}
    packed = zlib.compress(json.dumps(table).encode() + bytes(rng.randrange(1 << 22)), 1)
    return hashlib.sha256(zlib.decompress(packed)).hexdigest()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(list(pool.map(work, range(6))), subprocess.check_output(["echo", "child"]))
END
}

run_perl() {
    perl - <<'END'
my (%table, $text);
$table{$_ * 7919 % 100003} .= "x" x ($_ % 300) for 1 .. 100000;
delete $table{$_} for grep { $_ % 3 } keys %table;
$text .= "$_=$table{$_};" for sort keys %table;
$text =~ s/x{7}/y/g;
print length($text), " ", unpack("%32C*", $text), "\n";
END
}

run_compiler() {
    g++ -O1 -S -x c++ -o - - <<'END'
#include <map>
#include <string>
int count(std::map<std::string, int>& words, const char* word) { return ++words[word]; }
END
}

run_git() (
    export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@localhost,DATE='2001-01-01T00:00Z'}
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
    cd "$(mktemp -d -p "$scratch")" && git init --quiet --initial-branch=main
    for step in 2 3 5; do
        seq 1 "$step" 30000 >numbers
        git add numbers && git commit --quiet --message="Step $step"
    done
    git -c pack.threads=4 gc --quiet --aggressive
    git fsck && git log --patch
)

run_sqlite() {
    sqlite3 :memory: <<'END'
CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
    SELECT i, i * 7919 % 1009 AS k, printf('%.*c', i % 500, 'x') AS text FROM n;
CREATE INDEX by_key ON t(k, text);
DELETE FROM t WHERE i % 3 = 0;
VACUUM;
SELECT k, count(*), length(group_concat(text)) FROM t GROUP BY k ORDER BY k;
END
}

# behind LIBRARY: runs the case of rule 9 with that library's malloc in front of ours.
behind() {
    local what="behind $1, a handler is refused or hears it" result
    result=$(CK_RUN_CASE=rule_9_a_handler_is_refused_or_hears_the_allocator_in_use LD_PRELOAD=$1 \
        "$here/contract_test" 2>&1)
    case $result in
    *'cannot be preloaded'*) skip "$what" "it is not installed" ;;
    *'# SKIP '*) skip "$what" "${result##*# SKIP }" ;;
    *) check "$what" awk '{ print } /^ok 1/ { ok = 1 } END { exit !ok }' <<<"$result" ;;
    esac
}

# random_bits: how many bits of the first block's address differ among some runs.
random_bits() {
    local first address varied=0 count=0
    first=$("$here/first_block")
    for _ in {1..24}; do
        address=$("$here/first_block")
        varied=$((varied | first ^ address))
    done
    for (( ; varied != 0; varied >>= 1)); do count=$((count + (varied & 1))); done
    echo "$count"
}

# glibc's count has a few bits that vary only by a carry.
addresses_are_random() {
    test "$(LD_PRELOAD=$libpinmalloc random_bits)" -ge $(($(random_bits) - 5))
}

check "the heap's address is about as random as glibc's" addresses_are_random
check "a C program: before and after main, and a failing new in its plug-in" \
    same_output "$here/c_program" "$here/.libs/plugin.so"
check "a program that replaces only some operators" same_output "$here/own_operators"
check_with python3 "Python" same_output run_python
check_with perl "Perl" same_output run_perl
check_with perl "Perl under ulimit -v of 256 MiB" under_ulimit 262144 run_perl
check_with g++ "g++" same_output run_compiler
check_with git "git" same_output run_git
check_with sqlite3 "sqlite3" same_output run_sqlite
for library in libc.so.6 libjemalloc.so.2 libtcmalloc_minimal.so.4; do behind $library; done
finish
