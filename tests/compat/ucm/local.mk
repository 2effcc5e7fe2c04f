ucm_tests = tests/compat/ucm/interface_test tests/compat/ucm/interface_on_ucx_test \
    tests/compat/ucm/contract_test
check_PROGRAMS += $(ucm_tests) tests/compat/ucm/look_up
TESTS += $(ucm_tests) tests/compat/ucm/loading_test.sh tests/compat/ucm/ucp_test.sh
EXTRA_DIST += tests/compat/ucm/loading_test.sh \
    tests/compat/ucm/ucp_test.sh tests/compat/ucm/ucp_user.c tests/compat/ucm/gpu.c

tests_compat_ucm_interface_test_SOURCES = tests/compat/ucm/interface_test.cc tests/compat/ucm/handler.h
tests_compat_ucm_interface_test_CXXFLAGS = $(TEST_CXXFLAGS) $(UCX_CFLAGS)
tests_compat_ucm_interface_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_ucm_interface_test_LDADD = libpinmalloc-ucm.la libpinmalloc.la $(TEST_LIBS)

# The same cases on UCX's own library show that they expect the right things.
tests_compat_ucm_interface_on_ucx_test_SOURCES = $(tests_compat_ucm_interface_test_SOURCES)
tests_compat_ucm_interface_on_ucx_test_CXXFLAGS = $(TEST_CXXFLAGS) $(UCX_CFLAGS)
tests_compat_ucm_interface_on_ucx_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_ucm_interface_on_ucx_test_LDADD = $(UCX_LIBS) -lucm $(TEST_LIBS)

tests_compat_ucm_contract_test_SOURCES = tests/compat/ucm/contract_test.cc tests/compat/ucm/handler.h
tests_compat_ucm_contract_test_CXXFLAGS = $(TEST_CXXFLAGS) $(UCX_CFLAGS)
tests_compat_ucm_contract_test_LDFLAGS = $(TEST_LINK_FLAGS)
tests_compat_ucm_contract_test_LDADD = libpinmalloc-ucm.la libpinmalloc.la $(TEST_LIBS)

tests_compat_ucm_look_up_SOURCES = tests/compat/ucm/look_up.c
tests_compat_ucm_look_up_CFLAGS = $(AM_CFLAGS) $(UCX_CFLAGS) -fno-builtin
