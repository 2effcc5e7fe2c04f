TESTS += tests/bench/runner_test.sh
EXTRA_DIST += tests/bench/runner_test.sh tests/bench/known_results.py
tests/bench/runner_test.log: bench/heap/workload bench/heap/measure bench/heap/libwitness.so \
    bench/heap/count-sharing bench/heap/time-calls
