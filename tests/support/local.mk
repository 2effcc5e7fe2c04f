check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_CXXFLAGS = $(TEST_CXXFLAGS) $(URING_CFLAGS)
tests_libsupport_la_LIBADD = $(URING_LIBS)
tests_libsupport_la_SOURCES = \
    tests/support/main.cc tests/support/test.h \
    tests/support/blocks.h \
    tests/support/choices.h \
    tests/support/concurrency.h \
    tests/support/old_glibc.h \
    tests/support/pinned_page.cc tests/support/pinned_page.h \
    tests/support/process.cc tests/support/process.h \
    tests/support/recorder.h \
    tests/support/ring.h
if HAVE_URING
tests_libsupport_la_SOURCES += tests/support/ring.cc
else
tests_libsupport_la_SOURCES += tests/support/no_ring.cc
endif

check_PROGRAMS += tests/support/support_test
TESTS += tests/support/support_test
tests_support_support_test_SOURCES = tests/support/support_test.cc
tests_support_support_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_support_support_test_LDADD = $(TEST_LIBS)

if HAVE_VERBS
check_LTLIBRARIES += tests/libverbs_support.la
tests_libverbs_support_la_CXXFLAGS = $(TEST_CXXFLAGS) $(VERBS_CFLAGS)
tests_libverbs_support_la_SOURCES = tests/support/verbs.cc tests/support/verbs.h

check_PROGRAMS += tests/support/verbs_test
VERBS_TESTS += tests/support/verbs_test
tests_support_verbs_test_SOURCES = tests/support/verbs_test.cc
tests_support_verbs_test_CXXFLAGS = $(TEST_CXXFLAGS) $(VERBS_CFLAGS)
tests_support_verbs_test_LDADD = tests/libverbs_support.la $(TEST_LIBS) $(VERBS_LIBS)
endif
