PLAIN_REPORTS = dispatch/libdispatch.la base/libbase.la

check_PROGRAMS += tests/dispatch/dispatcher_test
TESTS += tests/dispatch/dispatcher_test
tests_dispatch_dispatcher_test_SOURCES = tests/dispatch/dispatcher_test.cc
tests_dispatch_dispatcher_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_dispatch_dispatcher_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

EXTRA_DIST += tests/dispatch/host.h tests/dispatch/interleaving.h

check_PROGRAMS += tests/dispatch/subscribers_test
TESTS += tests/dispatch/subscribers_test
tests_dispatch_subscribers_test_SOURCES = tests/dispatch/subscribers_test.cc
tests_dispatch_subscribers_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_dispatch_subscribers_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

check_PROGRAMS += tests/dispatch/gate_test
TESTS += tests/dispatch/gate_test
tests_dispatch_gate_test_SOURCES = tests/dispatch/gate_test.cc
tests_dispatch_gate_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_dispatch_gate_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

check_PROGRAMS += tests/dispatch/dmtcp_test
TESTS += tests/dispatch/dmtcp_test
tests_dispatch_dmtcp_test_SOURCES = tests/dispatch/dmtcp_test.cc
tests_dispatch_dmtcp_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_dispatch_dmtcp_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

SANITIZER_TESTS += tests/dispatch/subscribers_test tests/dispatch/gate_test tests/dispatch/dmtcp_test
