TESTS += tests/compat/feeder/feeder_test.sh
EXTRA_DIST += tests/compat/feeder/feeder_test.sh tests/compat/feeder/loader.c tests/compat/feeder/own_free.c \
    tests/compat/feeder/stack.c
