build_tests = tests/build/bootstrap_test.sh tests/build/ci_test.sh tests/build/library_test.sh
TESTS += $(build_tests)
EXTRA_DIST += $(build_tests) .ci
