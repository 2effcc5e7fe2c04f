cross_tests = \
    tests/cross/aarch64_test.sh tests/cross/glibc_suites_test.sh tests/cross/glibc_test.sh \
    tests/cross/riscv64_test.sh
SLOW_TESTS += $(cross_tests)
EXTRA_DIST += $(cross_tests) tests/cross/beyond_qemu.txt tests/cross/cross.sh tests/cross/glibc.sh
