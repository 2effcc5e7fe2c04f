#!/bin/bash
# pinmalloc report, on files of statistics. tests/insight has its profiles.
# shellcheck source=tests/support/tap.sh
# shellcheck disable=SC2016 # The dollars are jq's.
. "${top_srcdir:?}/tests/support/tap.sh"
grep -q 'define HAVE_JANSSON' "$top_builddir/config.h" || skip_all "Jansson is not installed"
command -v jq >/dev/null || skip_all "jq is not installed"

copy_command
cd "$scratch" || exit
released=$top_srcdir/tests/tools/released
PMI_RANK=0 "$pinmalloc" run --stats-file=real.json true
PMI_RANK=0 "$pinmalloc" run --stats-file=real.txt true

# job RANKS CHANGE: writes job/RANK.json, each a real file that jq has changed.
job() {
    rm -rf job && mkdir job
    jq -c "range($1) as \$r | .rank = \$r | .pid = 100 + \$r | .host = \"node\\(\$r / 2 | floor)\" |
        .peak_used_bytes = (100 + \$r % 10) * 1048576 | $2" real.json |
        split -l 1 -a 5 -d --additional-suffix=.json - job/
}

# shows CONDITION FILE...
shows() { "$pinmalloc" report --json "${@:2}" | jq -e "$1"; }

least_median_most() {
    job 5 .
    shows '.figures.peak_used_bytes | map([.value / 1048576, .rank, .host]) ==
        [[100, 0, "node0"], [102, 2, "node1"], [104, 4, "node2"]]' job/*
    shows '.outliers + .unfinished + .missing_ranks + .skipped == []' job/*
    "$pinmalloc" report job/* |
        grep -E '^peak_used_bytes +100 MiB \(0 node0\) +102 MiB \(2 node1\) +104 MiB \(4 node2\)$'
}

odd_ranks_are_named() {
    job 8 'if $r == 5 then .peak_used_bytes *= 9 | .finished = false else . end'
    rm job/00002.json
    "$pinmalloc" report job/* | tee said
    grep 'Never finished: rank 5 on node2 (peak 945 MiB)' said
    grep 'Stands out: rank 5 on node2, with peak_used_bytes of 945 MiB' said
    grep 'Ranks without a file: 2\.' said
}

# advises CHANGE SETTING
advises() {
    job 1 .
    shows '.advice == []' job/*
    job 1 "$1"
    shows ".advice | length == 1 and (.[0].setting | contains(\"$2\"))" job/*
}

advice_names_real_settings() {
    local name
    grep -o '"[^"]*"' "$top_srcdir/tools/report/advice.cc" | grep -o 'PINMALLOC_[A-Z_]*' >names
    while read -r name; do "$pinmalloc" --help | grep -q "^  $name:"; done <names
}

released_files_open_whole() {
    "$pinmalloc" report --json "$released/version-1.json" |
        jq -e --slurpfile old "$released/version-1.json" '.processes[0] | . + $old[0] == .'
    shows '.processes[0] | del(.file, .program, .pid)' "$released/version-1.json" >from-json
    shows '.processes[0] | del(.file, .program, .pid)' "$released/version-1.txt" | diff - from-json
    shows '.figures.peak_used_bytes.least.file == "real.json" and (.processes | length == 2)' \
        "$released/version-1.json" real.json
}

version_2_opens_whole() {
    local file
    for file in version-2.json version-2.txt; do
        shows '.processes[0] | .reused_bytes > 0 and .page_faults == null' "$released/$file"
    done
    "$pinmalloc" report --json "$released/version-2.json" | jq -e --slurpfile old "$released/version-2.json" \
        '.processes[0] | . + ($old[0] | del(.claim, .format_version)) == .'
    shows '.profile.peak[0].bytes >= 20 * 1048576' "$released/version-2.heap"
    "$pinmalloc" report "$released"/version-2.* >said
    "$pinmalloc" report --html "$released"/version-* >>said
    if grep -i saved said; then false; fi
}

every_key_is_kept() { jq -e --slurpfile old "$released/version-2.json" '($old[0] | keys) - keys == []' real.json; }

# Wherever it is cut, and whatever follows on its line. (A cut within its first words leaves no trace.)
a_cut_record_loses_only_itself() {
    local file length ending
    for file in real.json real.txt; do
        sed 's/"rank": 0/"rank": 1/; s/rank 0/rank 1/' $file >other
        for ((length = 30; length < $(wc -c <$file) - 1; length += 5)); do
            for ending in '' '\n' 'srun: error: task 1: Killed\n' '\0\0\0'; do
                cat $file && head -c $length other && printf %b "$ending"
            done
        done >log
        cat $file >>log
        shows '(.processes | map(del(.file)) | unique | map(.rank) == [0]) and
            (.processes | length) == (.skipped | length) + 1' log 2>/dev/null
    done
}

# Each would take minutes if any part were read once for each line or record before it.
time_follows_the_size() {
    local piece
    for piece in ' \n' '[\n' '[1,\n' '{}' '[]' '{"pid": ' '{"a":\n' 'pinmalloc: statistics of '; do
        { cat real.txt && awk -v piece="$piece" 'BEGIN { while (n++ < 3e5) printf piece }'; } >long
        (ulimit -t 20 && "$pinmalloc" report long 2>/dev/null) | grep '^1 process'
    done
}

the_page_leads_with_memory() {
    job 3 '.step_nanoseconds = 1e9 | .elapsed_nanoseconds = 2e9 | .peak_used_bytes = 1000 * ($r + 1) |
        .used_bytes_by_step = [300, .peak_used_bytes]'
    "$pinmalloc" report --html job/* >page.html
    grep -o '<h2>[^<]*' page.html | sed -n 1p | grep 'Memory by rank'
    grep 'rank 2 on node1.*d="M0 100V90.0H50.0V0.0H100.0V100z"' page.html
}

text_says_what_json_does() {
    local keys='.processes[0] | with_entries(select(.value != null)) | keys'
    diff <(shows "$keys" real.json) <(shows "$keys" real.txt)
    head -c -1 real.txt | shows '.skipped == []' -
    { echo 'mpirun says {something'; cat real.txt; echo more; sed 's/rank 0/rank 1/' real.txt; } |
        shows '.processes | map(.rank) == [0, 1]' -
}

# As srun --label and mpirun --tag-output write them.
behind_labels() {
    local file
    for file in real.txt real.json; do
        { sed 's/^/ 0: /' $file; sed 's/^/[1,1]<stderr>:/' $file; printf '99%%'; cat $file; } |
            shows '.processes | length == 3 and (map(.elapsed_nanoseconds) | unique | .[0] > 0)' -
    done
}

a_file_counts_once() { shows '.processes | length == 1' real.json ./real.json; }

names_for_the_page() {
    "$pinmalloc" report --html apart.html real.json
    "$pinmalloc" report --html=- real.json | cmp - apart.html
}

as_people_save_them() {
    local file
    shows '.processes[0] | del(.file)' real.json >clean
    { printf '\xef\xbb\xbf' && jq -S . real.json | sed 's/$/\r/'; } >windows.json
    jq -s . real.json >array.json
    jq '.format_version = 3 | .new = [1]' real.json >later.json
    for file in windows array later; do shows '.processes[0] | del(.file)' $file.json | diff - clean; done
}

bad_files_are_named_and_skipped() {
    : >empty
    head -c 200 real.json >short.json
    head -c -2 real.txt >short.txt
    echo '{"name": "x"}' >foreign.json
    jq '.reports = "many"' real.json >wrong.json
    shows '(.processes | length == 1) and (.skipped | length == 8)' \
        empty short.json short.txt foreign.json wrong.json "$pinmalloc" missing . real.json 2>said
    cat said
    grep -c -e 'empty: it is empty' -e 'short.json: it is cut off' -e 'short.txt: it is cut off' \
        -e 'foreign.json: it holds no statistics' -e 'wrong.json: "reports" is not a whole number' \
        -e 'pinmalloc: it is binary' -e 'missing: No such file' -e '\.: Is a directory' said | grep -x 8
    "$pinmalloc" report empty || [[ $? == 125 ]]
    [[ -z $("$pinmalloc" report empty) ]]
}

wrappers_are_left_out() {
    mkdir wrapped
    PMI_RANK=3 "$pinmalloc" run --stats-file=wrapped/%p.json -- sh -c 'ls; :'
    shows '(.processes | map(.program) == ["ls"]) and .unfinished == []' wrapped/*
}

# shellcheck disable=SC2089,SC2090 # It is text.
export hostile='<script>alert(1)</script><img src=x>"&amp;'

names_stay_text() {
    job 2 '.program = env.hostile | .host = env.hostile + "\u001b[2J" | .job = env.hostile'
    shows '.processes[0].program == env.hostile' job/* $'<b>\xff' | iconv -f UTF-8 -t UTF-8
    "$pinmalloc" report --html=page.html job/* $'<b>\xff'
    iconv -f UTF-8 -t UTF-8 page.html | grep -F '&#60;script&#62;alert(1)'
    [[ $(grep -cE '<(script|img)|<b>.[.<]|https?:' page.html) == 0 ]]
    [[ $("$pinmalloc" report job/* | grep -c $'\e') == 0 ]]
}

ten_thousand_fit_one_screen() {
    job 10000 'if $r % 100 == 0 then .peak_used_bytes *= 9 | .finished = false else . end'
    "$pinmalloc" report job/* | tee said
    grep '^10000 processes' said
    [[ $(wc -l <said) -le 40 && $(wc -L <said) -le 110 ]]
    [[ $("$pinmalloc" report --html job/* | wc -c) -lt 500000 ]]
}

check "least, median and most, with rank and host" least_median_most
check "ranks that stand out, never finished or left no file" odd_ranks_are_named
check "advice for evictions" advises '.cache_evictions = 5000' PINMALLOC_CACHE_MAX_BYTES
check "advice for invalidations" advises '.cache_invalidations = 5000' --profile
check "advice for idle memory" advises '.retained_bytes = 2e9' PINMALLOC_RETAIN_LIMIT=64M
check "advice names only settings that exist" advice_names_real_settings
check "the files of version 1 open whole" released_files_open_whole
check "so do those of version 2, and nothing is claimed of their reuse" version_2_opens_whole
check "a cut record in a log loses only itself" a_cut_record_loses_only_itself
check "reading takes time in proportion to the input" time_follows_the_size
check "the page leads with each rank's memory over time" the_page_leads_with_memory
check "today's files have all their keys" every_key_is_kept
check "text is read too, also from a job's standard error" text_says_what_json_does
check "also behind a launcher's labels" behind_labels
check "so are files that other tools have saved" as_people_save_them
check "a file that is named twice counts once" a_file_counts_once
check "the page's name may be a word of its own, or -" names_for_the_page
check "an empty, cut-off or foreign file is named and skipped" bad_files_are_named_and_skipped
check "a rank's wrapper is left out" wrappers_are_left_out
check "names stay text" names_stay_text
check "10,000 files make one screen" ten_thousand_fit_one_screen
finish
