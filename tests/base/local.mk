check_PROGRAMS += tests/base/settings_test
TESTS += tests/base/settings_test
tests_base_settings_test_SOURCES = tests/base/settings_test.cc
tests_base_settings_test_CXXFLAGS = $(TEST_CXXFLAGS)
tests_base_settings_test_LDADD = base/libbase.la $(TEST_LIBS)
