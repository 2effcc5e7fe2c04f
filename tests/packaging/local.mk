quick_packaging_tests = \
    tests/packaging/opting_out_test.sh tests/packaging/symbols_test.sh tests/packaging/versions_test.sh
slow_packaging_tests = tests/packaging/binary_packages_test.sh tests/packaging/installed_test.sh
TESTS += $(quick_packaging_tests)
SLOW_TESTS += $(slow_packaging_tests)
EXTRA_DIST += $(quick_packaging_tests) $(slow_packaging_tests) tests/packaging/opting_out.c
