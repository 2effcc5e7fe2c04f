TESTS += tests/tools/compare_test.sh
TESTS += tests/tools/doctor_test.sh tests/tools/report_test.sh tests/tools/run_test.sh
EXTRA_DIST += \
    tests/tools/compare_test.sh \
    tests/tools/doctor_test.sh \
    tests/tools/released \
    tests/tools/releaser.c \
    tests/tools/report_test.sh \
    tests/tools/run_test.sh
