EXTRA_DIST += tests/examples/demo_test.sh
EXTRA_DIST += tests/examples/libraries_test.sh tests/examples/holds.cc examples/hold examples/python
if HAVE_URING
TESTS += tests/examples/demo_test.sh tests/examples/libraries_test.sh
check_PROGRAMS += tests/support/without_io_uring
tests_support_without_io_uring_SOURCES = tests/support/without_io_uring.c
endif
