# The heap as programs meet it: through libpinmalloc's exported symbols alone.
black_box_tests = \
    tests/malloc/interface_test tests/malloc/glibc_interface_test \
    tests/malloc/robustness_test tests/malloc/footprint_test tests/malloc/contract_test \
    tests/malloc/huge_pages_test
check_PROGRAMS += $(black_box_tests) tests/malloc/c_program tests/malloc/first_block \
    tests/malloc/own_operators
TESTS += $(black_box_tests) tests/malloc/programs_test.sh tests/malloc/plugins_test.sh
EXTRA_DIST += \
    tests/malloc/programs_test.sh \
    tests/malloc/plugins_test.sh tests/malloc/plugin_host.c tests/malloc/sharing_plugin.cc

tests_malloc_interface_test_SOURCES = tests/malloc/results_test.cc tests/malloc/operators_test.cc
tests_malloc_interface_test_CXXFLAGS = $(TEST_CXXFLAGS) -fsized-deallocation
tests_malloc_interface_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_interface_test_LDADD = libpinmalloc.la $(TEST_LIBS)

# The same objects without libpinmalloc, to show that the cases expect what glibc does.
tests_malloc_glibc_interface_test_SOURCES =
nodist_EXTRA_tests_malloc_glibc_interface_test_SOURCES = link-as.cc
tests_malloc_glibc_interface_test_LDADD = $(tests_malloc_interface_test_OBJECTS) $(TEST_LIBS)
EXTRA_tests_malloc_glibc_interface_test_DEPENDENCIES = $(tests_malloc_interface_test_OBJECTS)

tests_malloc_robustness_test_SOURCES = \
    tests/malloc/limits_test.cc tests/malloc/marks_test.cc tests/malloc/threads_test.cc
tests_malloc_robustness_test_CXXFLAGS = $(TEST_CXXFLAGS) -fsized-deallocation
tests_malloc_robustness_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_robustness_test_LDADD = libpinmalloc.la $(TEST_LIBS)

check_PROGRAMS += tests/malloc/node_guest
SLOW_TESTS += tests/malloc/node_test.sh
EXTRA_DIST += tests/malloc/node_test.sh
tests_malloc_node_guest_SOURCES = tests/malloc/node_guest.cc
tests_malloc_node_guest_CXXFLAGS = $(TEST_CXXFLAGS)
tests_malloc_node_guest_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_node_guest_LDADD = libpinmalloc.la $(TEST_LIBS)

tests_malloc_footprint_test_SOURCES = tests/malloc/footprint_test.cc tests/malloc/patterns_test.cc \
    tests/malloc/heirs_test.cc tests/malloc/hoards_test.cc tests/malloc/loans_test.cc \
    tests/malloc/moves_test.cc tests/malloc/surroundings_test.cc
tests_malloc_footprint_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_malloc_footprint_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_footprint_test_LDADD = libpinmalloc.la base/libbase.la $(TEST_LIBS)

# It goes without libsupport, since liburing alone keeps huge pages from an ordinary user.
tests_malloc_huge_pages_test_SOURCES = \
    tests/malloc/huge_pages_test.cc tests/support/main.cc tests/support/process.cc
tests_malloc_huge_pages_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_malloc_huge_pages_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_huge_pages_test_LDADD = libpinmalloc.la $(CHECK_LIBS)

tests_malloc_contract_test_SOURCES = \
    tests/malloc/contract_handlers_test.cc tests/malloc/contract_reports_test.cc
tests_malloc_contract_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_malloc_contract_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_malloc_contract_test_LDADD = libpinmalloc.la $(TEST_LIBS)

tests_malloc_c_program_SOURCES = tests/malloc/c_program.c

tests_malloc_first_block_SOURCES = tests/malloc/first_block.c

tests_malloc_own_operators_SOURCES = tests/malloc/own_operators.cc
tests_malloc_own_operators_CXXFLAGS = $(TEST_CXXFLAGS) -fsized-deallocation

check_LTLIBRARIES += tests/malloc/plugin.la
tests_malloc_plugin_la_SOURCES = tests/malloc/plugin.cc
tests_malloc_plugin_la_LDFLAGS = -module -shared -avoid-version -rpath /nowhere
