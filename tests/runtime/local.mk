check_PROGRAMS += tests/runtime/manager_test
TESTS += tests/runtime/manager_test
tests_runtime_manager_test_SOURCES = tests/runtime/manager_test.cc
tests_runtime_manager_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_runtime_manager_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_runtime_manager_test_LDADD = libpinmalloc.la base/libbase.la $(TEST_LIBS)

check_PROGRAMS += tests/runtime/late_pool_test
TESTS += tests/runtime/late_pool_test
tests_runtime_late_pool_test_SOURCES = tests/runtime/late_pool_test.cc
tests_runtime_late_pool_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_runtime_late_pool_test_LDADD = $(TEST_LIBS)

TESTS += tests/runtime/foreign_lam_test.sh
if MANAGER_BUNDLED
SLOW_TESTS += tests/runtime/every_manager_test.sh
endif
EXTRA_DIST += \
    tests/runtime/every_manager_test.sh \
    tests/runtime/foreign_lam_test.sh tests/runtime/foreign_lam.c tests/runtime/foreign_lam_user.c

if MANAGER_BUNDLED
check_PROGRAMS += tests/runtime/fork_test
TESTS += tests/runtime/fork_test tests/runtime/neighbours_test.sh
endif
tests_runtime_fork_test_SOURCES = tests/runtime/fork_test.cc
tests_runtime_fork_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_runtime_fork_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_runtime_fork_test_LDADD = libpinmalloc.la $(TEST_LIBS)
EXTRA_DIST += \
    tests/runtime/neighbours_test.sh tests/runtime/busy.c tests/runtime/failing_new.cc \
    tests/runtime/plugin_host.c tests/runtime/own_malloc.cc tests/runtime/tracer.c \
    tests/runtime/archive_plugin.c

if MANAGER_BUNDLED
check_PROGRAMS += tests/runtime/queue_test
TESTS += tests/runtime/queue_test
tests_runtime_queue_test_SOURCES = tests/runtime/queue_test.cc
tests_runtime_queue_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_runtime_queue_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_runtime_queue_test_LDADD = libpinmalloc.la $(TEST_LIBS)
endif
