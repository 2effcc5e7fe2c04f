TESTS += tests/tools/doctor_test.sh tests/tools/run_test.sh
EXTRA_DIST += \
    tests/tools/doctor_test.sh \
    tests/tools/releaser.c \
    tests/tools/run_test.sh
