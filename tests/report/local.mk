PLAIN_REPORTS = report/libreport.la base/libbase.la

check_PROGRAMS += tests/report/dispatcher_test
TESTS += tests/report/dispatcher_test
tests_report_dispatcher_test_SOURCES = tests/report/dispatcher_test.cc
tests_report_dispatcher_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_report_dispatcher_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

EXTRA_DIST += tests/report/host.h tests/report/interleaving.h

check_PROGRAMS += tests/report/subscribers_test
TESTS += tests/report/subscribers_test
tests_report_subscribers_test_SOURCES = tests/report/subscribers_test.cc
tests_report_subscribers_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_report_subscribers_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

check_PROGRAMS += tests/report/gate_test
TESTS += tests/report/gate_test
tests_report_gate_test_SOURCES = tests/report/gate_test.cc
tests_report_gate_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_report_gate_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

check_PROGRAMS += tests/report/dmtcp_test
TESTS += tests/report/dmtcp_test
tests_report_dmtcp_test_SOURCES = tests/report/dmtcp_test.cc
tests_report_dmtcp_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_report_dmtcp_test_LDADD = $(PLAIN_REPORTS) $(TEST_LIBS)

SANITIZER_TESTS += tests/report/subscribers_test tests/report/gate_test tests/report/dmtcp_test
